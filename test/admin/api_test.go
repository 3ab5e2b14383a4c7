package admin_test

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/test/scenario"
)

const apiPage = "../../docs/api.md"

// The page's sh blocks are one script, and its text blocks what that prints.
func TestAPIPageExamplesWork(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"bash", "curl", "jq"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("the examples need %s", program)
		}
	}
	blocks := map[string]string{}
	for _, block := range regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```$").FindAllStringSubmatch(string(readFile(t, apiPage)), -1) {
		blocks[block[1]] += block[2]
	}
	if blocks["text"] == "" {
		t.Fatalf("%s has no example with its output", apiPage)
	}

	s := startScene(t, 3, 1)
	key := s.AddUser("alice", identity.User)
	s.PointAt(s.Followers()...)
	script := exec.Command("env", "DROVER_KEY="+key, "bash", "-euo", "pipefail", "-c", blocks["sh"])
	scenario.ExpectEqual(t, "what the examples print", s.Spawn(script).Expect(0).Stdout, blocks["text"])
}

func TestAPIPageGivesEachRouteItsRole(t *testing.T) {
	roles := map[string]string{anyKey: "viewer", readers: "viewer", users: "user", ownerOnly: "the job's user", admins: "admin"}
	want, got := map[string]string{}, map[string]string{}
	for _, r := range rules {
		if role := roles[r.allowed]; role != "" && want[r.procedure] == "" {
			if want[r.procedure] = role; strings.HasPrefix(r.procedure, "Schedules/") {
				want[r.procedure] = strings.Replace(role, "job", "schedule", 1)
			}
		}
	}
	_, routes, _ := strings.Cut(string(readFile(t, apiPage)), "\n## Routes\n")
	routes, _, _ = strings.Cut(routes, "\n## ")
	for _, row := range regexp.MustCompile(`(?m)^\| (.+) \| (.+) \|$`).FindAllStringSubmatch(routes, -1) {
		for _, procedure := range regexp.MustCompile(`\w+/\w+`).FindAllString(row[2], -1) {
			got[procedure] = row[1]
		}
	}
	scenario.ExpectEqual(t, "the routes' roles", got, want)
}
