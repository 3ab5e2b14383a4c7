package sharing_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

// runRecipe runs the sh blocks under a heading of docs/jobs.md as one script, and requires its stdout to match
// some patterns.
func (s *scene) runRecipe(heading string, patterns ...string) {
	s.t.Helper()
	page, err := os.ReadFile("../../docs/jobs.md")
	harness.Must(s.t, err)
	_, section, _ := strings.Cut(string(page), "\n### "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n##")
	var script strings.Builder
	for _, block := range regexp.MustCompile("(?ms)^```sh\n(.*?)^```$").FindAllStringSubmatch(section, -1) {
		script.WriteString(block[1])
	}
	path := "PATH=" + filepath.Dir(s.CLI) + string(os.PathListSeparator) + os.Getenv("PATH")
	printed := s.Spawn(exec.Command("env", path, "sh", "-euc", script.String())).Expect(0).Stdout
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(printed) {
			s.t.Errorf("the recipe %q prints nothing like %s:\n%s", heading, pattern, printed)
		}
	}
}

func TestRecipes(t *testing.T) {
	s := startScene(t, 1, "--slots=4")
	s.runRecipe("A nightly job", `^report of nightly for 2\d{3}-\d\d-\d\dT`, `^next tick: +\S+ 0[23]:00:00 CES?T`, `^job_\w+ .*SUCCEEDED.* nightly$`)

	s.runRecipe("A cluster shared with caps", `users\.max-slots allows 2`, `^beyond the cap$`, `^ann,2,`)
	capped := s.Jobs()[1].ID
	s.expectRunning(2, capped)
	scenario.ExpectEqual(t, "the time limit", s.timeLimit(capped), 7*24*3600)
}
