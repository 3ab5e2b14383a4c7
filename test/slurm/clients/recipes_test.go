package clients

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/test/harness"
)

// A recipe is a part of the manual: files, commands, and what those print.
type recipe struct {
	files          map[string]string
	script, output string
}

var (
	fileBlock    = regexp.MustCompile("(?s)this in `([^`]+)`:\n\n```\\w*\n(.*?)```")
	consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")
)

func readRecipes(t *testing.T) map[string]recipe {
	manual, err := os.ReadFile("../../../docs/slurm.md")
	harness.Must(t, err)
	_, section, _ := strings.Cut(string(manual), "\n## Clients\n")
	section, _, _ = strings.Cut(section, "\n## ")
	recipes := map[string]recipe{}
	for _, part := range strings.Split(section, "\n### ")[1:] {
		name, _, _ := strings.Cut(part, "\n")
		r := recipe{files: map[string]string{}}
		for _, block := range fileBlock.FindAllStringSubmatch(part, -1) {
			r.files[block[1]] = block[2]
		}
		for _, block := range consoleBlock.FindAllStringSubmatch(part, -1) {
			for line := range strings.Lines(block[1]) {
				if command, ok := strings.CutPrefix(line, "$ "); ok {
					r.script += command
				} else {
					r.output += line
				}
			}
		}
		if len(r.files) == 0 || r.script == "" || r.output == "" {
			t.Fatalf("the recipe for %s lacks a file, a command or its output: %+v", name, r)
		}
		recipes[name] = r
	}
	for _, name := range []string{"Snakemake", "submitit", "Dask", "Parsl", "batchtools"} {
		if _, ok := recipes[name]; !ok {
			t.Fatalf("the manual has no recipe for %s", name)
		}
	}
	return recipes
}

func (s *site) follow(r recipe) {
	for name, text := range r.files {
		s.write(name, text)
	}
	if got := s.finish(s.sh(r.script)); got != r.output {
		s.t.Errorf("%sprinted:\n%sand the manual says:\n%s", r.script, got, r.output)
	}
}

func TestRecipes(t *testing.T) {
	t.Parallel()
	for name, r := range readRecipes(t) {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 1)
			if *oracle {
				s.follow(r)
				return
			}
			s.startDrover()
			s.follow(r)

			// A client that fell back on running things itself would print the same. Dask and
			// Parsl must have cancelled their workers.
			harness.Eventually(t, func() error {
				jobs := s.Jobs()
				if len(jobs) == 0 || slices.ContainsFunc(jobs, func(j harness.Job) bool { return j.State != "SUCCEEDED" && j.State != "KILLED" }) {
					return fmt.Errorf("want jobs that all succeeded or were cancelled, but have %+v", jobs)
				}
				return nil
			})
		})
	}
}

// On `drover dev`, the user's name in Drover need not be $USER, by which batchtools asks for its jobs.
func TestBatchtoolsOnDev(t *testing.T) {
	s := newSite(t, 1)
	s.sh("exec drover dev --slots 2")
	s.finish(s.sh("drover slurm install links"))
	harness.Eventually(t, func() error {
		if result := s.sh("drover cluster wait --trackers 1").Wait(); result.Code != 0 {
			return fmt.Errorf("%s", result)
		}
		return nil
	})
	s.finish(s.sh(`id=$(sbatch --parsable --hold --wrap true); test "$(squeue --user=$USER --noheader --format=%i)" = $id; scancel $id`))
	s.follow(readRecipes(t)["batchtools"])
}
