package dist

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/drover/drover/test/harness"
)

func TestAnotherModuleRunsTheClientsExample(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	asProgram := strings.NewReplacer("package client_test", "package main", "func Example()", "func main()")
	for name, text := range map[string]string{
		"main.go": asProgram.Replace(read(t, source(t, "node/client/example_test.go"))),
		// Drover's own requirements stand in for `go mod tidy`, which needs the network.
		"go.mod": read(t, source(t, "go.mod")),
		"go.sum": read(t, source(t, "go.sum")),
	} {
		harness.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	run(t, dir, "go", "mod", "edit", "-module=example.com/squares", "-require="+module+"@v0.0.0", "-replace="+module+"="+source(t, "."))
	run(t, dir, "env", "CGO_ENABLED=0", "go", "build", "-buildvcs=false")

	c := harness.Start(t, harness.Config{Jobtrackers: 1, Trackers: 1})
	for range 2 { // the second run finds the first one's job
		got := c.Spawn(exec.Command(filepath.Join(dir, "squares"))).Expect(0).Stdout
		jobs := c.Jobs()
		if len(jobs) != 1 {
			t.Fatalf("there are %d jobs, want 1", len(jobs))
		}
		expect(t, "the example's output", got, fmt.Sprintf("1\n4\n9\n16\n25\n%s SUCCEEDED\n", jobs[0].ID))
	}
}

func TestGoInstallFromAClone(t *testing.T) {
	distFolder(t)
	t.Parallel()
	clone, bin := t.TempDir(), t.TempDir()
	run(t, ".", "git", "clone", "--quiet", "--no-tags", "file://"+source(t, "."), clone)
	run(t, clone, "env", "CGO_ENABLED=0", "GOBIN="+bin, "go", "install", "./cmd/drover")

	want := regexp.MustCompile(`^drover 0\.0\.0-\d{14}-` + run(t, clone, "git", "rev-parse", "HEAD")[:12] + ` \(go`)
	if got := run(t, bin, "./drover", "version"); !want.MatchString(got) {
		t.Errorf("`drover version` prints %q, want it to match %s", got, want)
	}
}
