package slurm

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/drover/drover/test/harness"
)

// A testCase is a script, and what it prints.
type testCase struct {
	name, file string
	script     string
	slurm      string
	// Where Drover is meant to print something else, the reason and what it prints.
	differs, drover string
}

// readCases reads those in the folders of testdata that match a pattern.
func readCases(t *testing.T, folder string) (cases []testCase) {
	files, err := filepath.Glob(filepath.Join("testdata", folder, "*.txt"))
	if err != nil || len(files) == 0 {
		t.Fatalf("no cases in %s: %v", folder, err)
	}
	for _, file := range files {
		archive, err := txtar.ParseFile(file)
		harness.Must(t, err)
		c := testCase{name: strings.TrimSuffix(filepath.Base(file), ".txt"), file: file, script: string(archive.Comment)}
		sections := map[string]*string{"slurm": &c.slurm, "differs": &c.differs, "drover": &c.drover}
		for _, section := range archive.Files {
			if sections[section.Name] == nil {
				t.Fatalf("%s has an unknown section %q", file, section.Name)
			}
			*sections[section.Name] = string(section.Data)
		}
		cases = append(cases, c)
	}
	return cases
}

func (c testCase) write() error {
	text := c.script + "-- slurm --\n" + c.slurm
	if c.differs != "" {
		text += "-- differs --\n" + c.differs + "-- drover --\n" + c.drover
	}
	return os.WriteFile(c.file, []byte(text), 0o644)
}

var (
	timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d`)
	number    = regexp.MustCompile(`(?m)^(exit )?\d+|\d+`)
	complaint = regexp.MustCompile(`(?m)(^stderr: .*\n)+`)
)

// normalise hides what differs from run to run, and keeps the columns of a table. A number
// of three digits that is no exit code is a job's id. The first becomes <A>, and so on.
func normalise(output, dir string) string {
	output = strings.ReplaceAll(output, dir, "$PWD")
	output = timestamp.ReplaceAllString(output, "YYYY-MM-DDThh:mm:ss")
	var ids []string
	return number.ReplaceAllStringFunc(output, func(n string) string {
		if len(n) != 3 {
			return n
		}
		if !slices.Contains(ids, n) {
			ids = append(ids, n)
		}
		return fmt.Sprintf("<%c>", 'A'+slices.Index(ids, n))
	})
}

// withoutWording keeps that a command complained, and drops its words, which are each program's own.
func withoutWording(output string) string {
	return complaint.ReplaceAllString(output, "stderr: ...\n")
}

func TestNormalise(t *testing.T) {
	got := normalise("204 ran in /tmp/315/x\n  117_2|204.batch|2048|2026-01-02T03:04:05\nexit 255\n", "/tmp/315")
	if want := "<A> ran in $PWD/x\n  <B>_2|<A>.batch|2048|YYYY-MM-DDThh:mm:ss\nexit 255\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDifferencesAreInTheManual(t *testing.T) {
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	manual, err := os.ReadFile("../../docs/slurm.md")
	harness.Must(t, err)
	for _, c := range readCases(t, "*") {
		switch {
		case words(c.differs) == "" && c.drover != "":
			t.Errorf("%s gives no reason for Drover's output", c.file)
		case c.differs != "" && withoutWording(c.drover) == withoutWording(c.slurm):
			t.Errorf("%s states a difference, and has none", c.file)
		case !strings.Contains(words(string(manual)), words(c.differs)):
			t.Errorf("docs/slurm.md lacks the difference in %s:\n%s", c.file, c.differs)
		}
	}
}
