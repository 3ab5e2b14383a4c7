// Package cli_test drives the drover binary as a user does. Each file in
// testdata is a testscript, with the extra commands of commands_test.go.
package cli_test

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/drover/drover/test/harness"
)

const moduleRoot = "../.."

func TestCLI(t *testing.T) {
	bin := build(t)
	t.Run("terminal", func(t *testing.T) { testTerminal(t, filepath.Join(bin, "drover")) })
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		RequireUniqueNames:  true,
		Cmds:                commands(),
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", bin+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("HOME", filepath.Join(env.WorkDir, "home"))
			env.Setenv("DROVER_RUN_AS", harness.UserName(t))
			env.Values[backgroundKey{}] = background{}
			return nil
		},
		Condition: func(name string) (bool, error) {
			switch name {
			case "root":
				return os.Geteuid() == 0, nil
			case "multicore":
				return runtime.GOMAXPROCS(0) > 1, nil
			default:
				return false, fmt.Errorf("unknown condition %q", name)
			}
		},
	})
}

// build returns a folder that holds drover.
func build(t *testing.T) string {
	t.Helper()
	// Go's test cache knows only of the files that the test itself looks at.
	err := filepath.WalkDir(moduleRoot, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == ".git":
			return filepath.SkipDir
		case strings.HasSuffix(path, ".go"):
			_, err = os.Stat(path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}

	bin := t.TempDir()
	compile := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-X main.version=1.2.3", "-o", bin, moduleRoot+"/cmd/drover")
	if output, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return bin
}
