package slurm

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/test/harness"
)

var (
	oracle   = flag.Bool("oracle", false, "run the cases on real Slurm, under oracle.sh")
	record   = flag.Bool("record", false, "write down what Slurm prints, or what Drover does in the cases that differ")
	slow     = flag.Bool("slow", false, "run the cases that wait for time limits")
	patience = flag.Duration("patience", 4*time.Minute, "how long a case may take")
)

// A site is a scheduler with three nodes, and a user called ann.
type site struct {
	// dir holds a folder for each case.
	dir string
	// path is searched for the commands, and env is what they need.
	path string
	env  []string
	// user runs the cases, if that is not whoever runs the test.
	user *syscall.Credential
}

func startSite(t *testing.T) site {
	if *oracle {
		return findSlurm(t)
	}
	return startDrover(t)
}

func TestCases(t *testing.T) {
	s := startSite(t)
	s.checkAll(t, "shared", 16)
	s.checkAll(t, "alone", 1)
}

func TestSlowCases(t *testing.T) {
	if !*slow {
		t.Skip("they take a minute; make test-slurm runs them")
	}
	startSite(t).checkAll(t, "slow", 16)
}

// checkAll runs the cases of a folder, so many at once. Unlike t.Parallel, that is not bound by the number of cores.
func (s site) checkAll(t *testing.T, folder string, atOnce int) {
	var cases errgroup.Group
	cases.SetLimit(atOnce)
	for _, c := range readCases(t, folder) {
		cases.Go(func() error {
			t.Run(c.name, func(t *testing.T) { s.check(t, c) })
			return nil
		})
	}
	harness.Must(t, cases.Wait())
}

func (s site) check(t *testing.T, c testCase) {
	got, want := s.run(t, c), &c.slurm
	if !*oracle && c.differs != "" {
		want = &c.drover
	}
	if *record && (*oracle || c.differs != "") {
		*want = got
		harness.Must(t, c.write())
	}
	if diff := cmp.Diff(withoutWording(*want), withoutWording(got)); diff != "" {
		t.Errorf("%s (-want +got):\n%s\nIt printed:\n%s", c.file, diff, got)
	}
}

// run returns what a case prints on both streams.
func (s site) run(t *testing.T, c testCase) string {
	dir := filepath.Join(s.dir, c.name)
	harness.Must(t, os.Mkdir(dir, 0o700))
	if s.user != nil {
		harness.Must(t, os.Chown(dir, int(s.user.Uid), int(s.user.Gid)))
	}
	lib, err := os.ReadFile("testdata/lib.sh")
	harness.Must(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), *patience)
	defer cancel()
	// The last line shows that the script got to its end, even if it prints nothing else.
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", string(lib)+c.script+"echo end")
	cmd.Dir = dir
	cmd.Env = slices.Concat(s.env, []string{
		"PATH=" + s.path + ":/usr/bin:/bin", "NAME=" + c.name, "HOME=" + dir, "USER=ann", "LOGNAME=ann", "LC_ALL=C", "TZ=UTC",
	})
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: s.user}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	output, err := cmd.CombinedOutput()
	if err != nil {
		awaited, _ := os.ReadFile(filepath.Join(dir, ".awaited")) // only some waits leave it
		t.Fatalf("%s did not get to its end (%v). It printed:\n%s%s", c.file, err, output, awaited)
	}
	return normalise(string(output), dir)
}

// newSite makes the folders, and copies in the programs that the cases' jobs run.
func newSite(t *testing.T, parent string) site {
	parent, err := filepath.EvalSymlinks(parent) // as pwd will print it
	harness.Must(t, err)
	dir := filepath.Join(parent, t.Name())
	harness.Must(t, os.Mkdir(dir, 0o755))
	s := site{dir: dir, path: filepath.Join(dir, "bin")}
	harness.Must(t, os.CopyFS(s.path, os.DirFS("testdata/bin")))
	return s
}
