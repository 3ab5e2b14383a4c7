package fsshell

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/colinmarc/hdfs/v2"
)

func (s *session) link(to, name string) { s.Helper(); s.must(os.Symlink(to, name)) }

func (s *session) wantLink(name, want string) {
	s.Helper()
	if to, err := os.Readlink(name); to != want {
		s.Errorf("%s leads to %q, want %q: %v", name, to, want, err)
	}
}

func TestAFileCopiedOntoALinkToItselfSurvives(t *testing.T) {
	s := newSession(t, "file")
	s.put("a", "precious")
	s.link("a", "cur")
	for _, command := range []string{"-cp -f", "-get -f", "-put -f", "-getmerge"} {
		s.ok(command+" a cur", "")
		s.ok("-cat a", "precious")
		s.wantLink("cur", "a")
	}
}

func TestACopyThroughLinksIsWholeOrNothing(t *testing.T) {
	s := newSession(t, "file")
	s.ok("-mkdir -p deep/er parts", "")
	s.put("deep/old", "old")
	s.link("deep/er", "folder")
	s.link("../old", "deep/er/inner")
	s.link("folder/inner", "cur")
	s.put("parts/1", strings.Repeat("x", 1<<20))
	s.link("nowhere", "parts/2")
	if code, _, stderr := s.run("-getmerge parts cur"); code != 1 || !strings.Contains(stderr, "parts/2") {
		t.Errorf("a part that is missing gives %d %q", code, stderr)
	}
	s.ok("-cat deep/old", "old")

	s.put("new", "new")
	s.ok("-cp -f new cur", "")
	s.ok("-cat deep/old", "new")
	s.ok("-cp new parts/2", "")
	s.ok("-cat parts/nowhere", "new")
	s.wantLink("cur", "folder/inner")
}

func TestADescriptorIsAppendedTo(t *testing.T) {
	s := newSession(t, "file")
	s.put("log", "old ")
	s.put("new", "new")
	log, err := os.OpenFile("log", os.O_WRONLY|os.O_APPEND, 0)
	s.must(err)
	defer log.Close()
	s.ok(fmt.Sprint("-getmerge new /dev/fd/", log.Fd()), "")
	s.ok("-cat log", "old new")
}

func TestAFolderIsNotCopiedIntoItselfThroughALink(t *testing.T) {
	s := newSession(t, "file")
	s.ok("-mkdir -p d/child from to", "")
	s.link("d/child", "inside")
	s.link("d", "same")
	s.fails("-cp d inside", "cp: `d' to `inside/d': is a subdirectory of itself")
	s.fails("-cp same d/new", "cp: `same' to `d/new': is a subdirectory of itself")
	s.ok("-ls -R -C d", "d/child\n")
	s.link("../to", "from/out")
	s.fails("-cp from to", "cp: `from/out' to `to/from/out': is a subdirectory of itself")
}

func TestFoldersAboveAreNoPattern(t *testing.T) {
	s := newSession(t, "file")
	s.must(os.MkdirAll("run[1]/sub", 0o700))
	s.must(os.Mkdir("run1", 0o700))
	s.must(os.WriteFile("run[1]/f", []byte("mine"), 0o600))
	s.put("run1/f", "another's")
	t.Chdir("run[1]/sub")
	s.ok("-cat ../f ../[f] ../../run1/f", "minemineanother's")
	s.ok("-rm ../f", "Deleted ../f\n")
	s.ok("-cat ../../run*/f", "another's")
}

func TestAReplacedFileKeepsItsMode(t *testing.T) {
	for _, kind := range []string{"file", "hdfs"} {
		t.Run(kind, func(t *testing.T) {
			s := newSession(t, kind)
			store := typedStore().FindString(s.dir)
			chmod := os.Chmod
			if kind == "hdfs" {
				client, err := hdfs.NewClient(hdfs.ClientOptions{Addresses: []string{strings.TrimPrefix(store, "hdfs://")}, User: os.Getenv("HADOOP_USER_NAME")})
				s.must(err)
				defer client.Close()
				chmod = client.Chmod
			}
			s.put("@/f", "old")
			for _, mode := range []fs.FileMode{0o600, 0o750, 0o666} {
				s.must(chmod(strings.TrimPrefix(s.dir, store)+"/f", mode))
				s.ok("-put -f - @/f", "")
				if _, got, _ := s.run("-ls @/f"); !strings.HasPrefix(got, mode.String()) {
					t.Errorf("a file of %v became %q", mode, got)
				}
			}
		})
	}
}

func TestMovingAcrossMountsKeepsAllButThePlace(t *testing.T) {
	s := newSession(t, "file")
	var here, there syscall.Stat_t
	if syscall.Stat(".", &here) != nil || syscall.Stat("/dev/shm", &there) != nil || here.Dev == there.Dev {
		t.Skip("there is no second file system")
	}
	other, err := os.MkdirTemp("/dev/shm", "") //nolint:usetesting // it must be on another file system
	s.must(err)
	defer os.RemoveAll(other)

	long := time.Date(2001, 2, 3, 4, 5, 6, 0, time.UTC)
	modes := map[string]fs.FileMode{"d": fs.ModeDir | 0o700, "d/key": 0o600, "d/run": 0o755}
	s.ok("-mkdir d", "")
	s.ok("-touchz d/key d/run", "")
	s.link("key", "d/link")
	s.link("nowhere", "d/dangling")
	for name, mode := range modes {
		s.must(os.Chmod(name, mode))
		s.must(os.Chtimes(name, long, long))
	}
	s.ok("-mv d "+other, "")
	s.ok("-ls", "")

	for name, mode := range modes {
		if info, err := os.Lstat(filepath.Join(other, name)); err != nil || info.Mode() != mode || !info.ModTime().Equal(long) {
			t.Errorf("%s became %v, %v", name, info, err)
		}
	}
	s.wantLink(other+"/d/link", "key")
	s.wantLink(other+"/d/dangling", "nowhere")
	if left, err := os.ReadDir(other); err != nil || len(left) != 1 {
		t.Errorf("the move left %v, %v", left, err)
	}
}
