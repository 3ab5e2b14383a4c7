package clients

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/test/harness"
)

var oracle = flag.Bool("oracle", false, "run the recipes on real Slurm, under oracle.sh")

// The account that sandbox.sh makes.
const annUID, annHome = 3001, "/run/ann"

// A site is a scheduler, and a folder in ann's private home.
type site struct {
	*harness.Cluster
	t    *testing.T
	work string
	env  []string
}

// newSite lays out a cluster whose tracker is root, and so runs ann's jobs as ann.
func newSite(t *testing.T, jobtrackers int) *site {
	if _, err := os.Stat(annHome); err != nil {
		t.Skip("make test-slurm runs this, in a sandbox")
	}
	t.Parallel()
	c := harness.New(t, harness.Config{Jobtrackers: jobtrackers, Trackers: 1, UsersApart: true, TrackerFlags: []string{"--slots", "4", "--memory", "8GiB"}})
	s := &site{Cluster: c, t: t, work: filepath.Join(annHome, filepath.Base(t.Name()))}
	harness.Must(t, os.Mkdir(s.work, 0o700))
	harness.Must(t, os.Chown(s.work, annUID, annUID))
	c.Spawn(exec.Command("install", c.CLI, filepath.Join(c.Dir, "drover"))).Expect(0) // where ann can run it
	s.env = []string{
		"HOME=" + annHome, "USER=ann", "LOGNAME=ann", "LANG=C.UTF-8", "TMPDIR=" + s.work,
		fmt.Sprintf("PATH=%s/links:%s:/usr/local/conda/bin:/usr/bin:/bin", s.work, c.Dir),
		// The packages come without compiled files, and ann cannot write beside them.
		"PYTHONPYCACHEPREFIX=" + annHome + "/compiled",
	}
	return s
}

// startDrover starts the cluster, and gives ann a key and the commands.
func (s *site) startDrover() {
	s.StartAll()
	s.write("ann.key", s.Run("user", "add", "ann", "--account", "ann"))
	s.env = append(s.env, "DROVER_ADDR="+strings.Join(s.Addrs(), ","), "DROVER_KEY="+filepath.Join(s.work, "ann.key"))
	s.finish(s.sh("drover slurm install links"))
}

// write makes a file of ann's.
func (s *site) write(name, text string) {
	file := filepath.Join(s.work, name)
	harness.Must(s.t, os.WriteFile(file, []byte(text), 0o600))
	harness.Must(s.t, os.Chown(file, annUID, annUID))
}

// sh starts a script as ann.
func (s *site) sh(script string) *harness.Process {
	args := append([]string{"--reuid=ann", "--regid=ann", "--clear-groups", "env", "-i"}, s.env...)
	cmd := exec.Command("setpriv", append(args, "sh", "-ec", script)...)
	cmd.Dir = s.work
	return s.Spawn(cmd)
}

// finish requires a client to succeed, and returns its stdout. The clients are slow to start, and share the cores.
func (s *site) finish(p *harness.Process) string {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), 4*time.Minute)
	defer cancel()
	result, err := p.Join(ctx)
	if err != nil || result.Code != 0 {
		// The home goes with the sandbox.
		logs := s.sh(`sacct || true; find . -type f \( -name '*.log*' -o -name '*out' -o -name '*err' \) -exec tail -v -n 20 {} +`).Wait()
		s.t.Fatalf("%v\n%s\n%s\n%s", err, result, result.Stdout, logs.Stdout)
	}
	return result.Stdout
}
