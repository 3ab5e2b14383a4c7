package cli_test

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// saveRecipe writes to a file the first block of shell code below a heading of docs/jobs.md or docs/slurm.md.
func saveRecipe(ts *testscript.TestScript, args []string) {
	var pages string
	for _, name := range []string{"jobs.md", "slurm.md"} {
		page, err := os.ReadFile(filepath.Join(moduleRoot, "docs", name))
		ts.Check(err)
		pages += string(page)
	}
	_, section, found := strings.Cut(pages, "# "+args[0]+"\n")
	_, code, begins := strings.Cut(section, "```sh\n")
	code, _, ends := strings.Cut(code, "```\n")
	if !found || !begins || !ends {
		ts.Fatalf("the docs have no shell code below the heading %q", args[0])
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(code), 0o600))
}
