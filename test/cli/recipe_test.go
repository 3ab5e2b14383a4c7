package cli_test

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// saveRecipe writes to a file the first block of shell code below a heading of docs/jobs.md.
func saveRecipe(ts *testscript.TestScript, args []string) {
	page, err := os.ReadFile(filepath.Join(moduleRoot, "docs", "jobs.md"))
	ts.Check(err)
	_, section, found := strings.Cut(string(page), "# "+args[0]+"\n")
	_, code, begins := strings.Cut(section, "```sh\n")
	code, _, ends := strings.Cut(code, "```\n")
	if !found || !begins || !ends {
		ts.Fatalf("docs/jobs.md has no shell code below the heading %q", args[0])
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(code), 0o600))
}
