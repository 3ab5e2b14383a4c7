package accounts

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/drover/drover/test/harness"
)

// The uids of the lab's accounts. Each has a group of the same id, and ann is in the team too.
const annUID, bobUID, teamGID = 3001, 3002, 3100

// A lab is a cluster whose one tracker is root, and has accounts of its own.
type lab struct {
	*harness.Cluster
	t      *testing.T
	binary string // a copy that every user can run
}

// newLab lays out the cluster, and starts nothing.
func newLab(t *testing.T) *lab {
	if os.Geteuid() != 0 || exec.Command("unshare", "--mount", "true").Run() != nil {
		t.Skip("only root can give a tracker accounts of its own")
	}
	t.Parallel()
	l := &lab{Cluster: harness.New(t, harness.Config{Jobtrackers: 1, Trackers: 1, UsersApart: true}), t: t}
	l.binary = l.path("drover")
	l.Spawn(exec.Command("install", l.CLI, l.binary)).Expect(0)
	l.appendTo("passwd", "root:x:0:0::/root:/bin/sh\ndaemon:x:1:1::/:/bin/sh\n")
	l.appendTo("group", fmt.Sprintf("root:x:0:\nteam:x:%d:ann\n", teamGID))
	l.addAccount("ann", annUID)
	l.addAccount("bob", bobUID)
	l.Node("t1").Launcher = []string{"unshare", "--mount", "sh", "-c", `mount --bind passwd /etc/passwd && mount --bind group /etc/group && exec "$@"`, "sh"}
	return l
}

func startLab(t *testing.T) *lab {
	l := newLab(t)
	l.StartAll()
	return l
}

func (l *lab) path(name string) string { return filepath.Join(l.Dir, name) }

func (l *lab) appendTo(name, text string) {
	f, err := os.OpenFile(l.path(name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	harness.Must(l.t, err)
	defer f.Close()
	_, err = f.WriteString(text)
	harness.Must(l.t, err)
}

// addAccount makes a Unix account with a private home.
func (l *lab) addAccount(name string, uid int) {
	harness.Must(l.t, os.Mkdir(l.path(name), 0o700))
	harness.Must(l.t, os.Chown(l.path(name), uid, uid))
	l.appendTo("passwd", fmt.Sprintf("%s:x:%d:%[2]d::%s:/bin/sh\n", name, uid, l.path(name)))
}

// A person has a key, and a shell in their home.
type person struct {
	*lab
	name string
	uid  int
}

// addUser gives a Drover key to the person who has an account.
func (l *lab) addUser(name string, uid int, flags ...string) person {
	l.appendTo(name+".key", l.Run(append([]string{"user", "add", name}, flags...)...))
	return person{l, name, uid}
}

// sh starts a script as the person, in which drover is the command line with their key.
func (p person) sh(script string) *harness.Process {
	id := strconv.Itoa(p.uid)
	cmd := exec.Command("setpriv", "--reuid", id, "--regid", id, "--clear-groups",
		"env", "HOME="+p.path(p.name), "DROVER_KEY="+p.path(p.name+".key"), "PATH="+p.Dir+":/usr/bin:/bin", "sh", "-euc", script)
	cmd.Dir = p.path(p.name)
	return p.Spawn(cmd)
}

// expect requires a script to succeed, and to print these words.
func (p person) expect(script, want string) {
	p.t.Helper()
	if got := p.sh(script).Expect(0).Stdout; !slices.Equal(strings.Fields(got), strings.Fields(want)) {
		p.t.Errorf("%s ran %s\ngot  %q\nwant %q", p.name, script, got, want)
	}
}

func expectText(t *testing.T, got string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(got, phrase) {
			t.Errorf("%q is not in:\n%s", phrase, got)
		}
	}
}

// awaitWhy waits until `job why` gives a reason.
func (l *lab) awaitWhy(job, reason string) {
	l.t.Helper()
	harness.Eventually(l.t, func() error {
		if why := l.Run("job", "why", job); !strings.Contains(why, reason) {
			return fmt.Errorf("%q is not in:\n%s", reason, why)
		}
		return nil
	})
}
