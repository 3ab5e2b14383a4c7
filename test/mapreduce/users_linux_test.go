package mapreduce_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

func TestTasksOfAnotherUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can run tasks as another user")
	}
	s := newScene(t, harness.Config{Jobtrackers: 1, Trackers: 2, TrackerFlags: []string{"--run-as", "nobody"}})
	harness.Must(t, os.Chmod(s.Dir, 0o755))
	harness.Must(t, os.Mkdir(filepath.Join(s.Dir, "shared"), 0o700))
	s.StartAll()
	s.write("unpacked.sh", `[ "$(id -un)" = nobody ] && exec awk -f kit/map.awk`)
	s.Spawn(exec.Command("tar", "-czf", "kit.tgz", "map.awk")).Expect(0)

	expectText(t, s.count("shared/out", "unpacked.sh", "-archives", "kit.tgz#kit").Expect(1).Stderr, "permission denied")
	harness.Must(t, os.Chmod(filepath.Join(s.Dir, "shared"), 0o755))
	s.count("shared/out", "unpacked.sh", "-archives", "kit.tgz#kit").Expect(0)
	s.expectCount("shared/out", s.Jobs()[0].ID)
	s.expectGone("t1/tasks/shuffle", "t2/tasks/shuffle")
}

func TestOutputThatATrackerCannotSee(t *testing.T) {
	if exec.Command("unshare", "--mount", "true").Run() != nil {
		t.Skip("this user cannot give a tracker mounts of its own")
	}
	s := newScene(t, harness.Config{Jobtrackers: 1, Trackers: 1})
	private := filepath.Join(s.Dir, "private")
	harness.Must(t, os.Mkdir(private, 0o755))
	s.Node("t1").Launcher = []string{"unshare", "--mount", "sh", "-c", fmt.Sprintf(`mount -t tmpfs tmpfs %s && exec "$@"`, private), "sh"}
	s.StartAll()

	expectText(t, s.count("private/out", "held.sh").Expect(1).Stderr, filepath.Join(private, "out"), "not shared")
	s.expectGone("private/out")
}

func TestFilesWithOddNamesAreReadOnce(t *testing.T) {
	s := startScene(t, 1)
	want := ""
	for i, name := range []string{"12:00", "50%", "50%25", "a b", "a#b", "a,b", "a?", "b*", "b[1]", "{x}", "\xff"} {
		s.write("odd/"+name, fmt.Sprintf("%02d\n", i))
		want += fmt.Sprintf("%02d\t%s\n", i, name)
	}
	s.write("name.sh", `read -r line; printf '%s\t%s\n' "$line" "${map_input_file##*/}"`)
	s.Run("streaming", "-input", "odd", "-output", "out 100%#1", "-file", "name.sh", "-mapper", "sh name.sh")
	scenario.ExpectEqual(t, "the output", s.files("out 100%#1"), map[string]string{"_SUCCESS": "", "part-00000": want})
}
