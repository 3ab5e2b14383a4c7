package mapreduce_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

func TestATasksChangeToAnArchiveReachesNoLaterTask(t *testing.T) {
	s := newScene(t, harness.Config{Jobtrackers: 1, Trackers: 1, TrackerFlags: []string{"--slots", "1"}})
	s.StartAll()
	for _, kit := range []string{"small", "large"} {
		s.write(kit+"/edited", "fresh\n")
		s.write(kit+"/removed", "")
	}
	s.write("large/padding", "")
	harness.Must(t, os.Truncate(filepath.Join(s.Dir, "large/padding"), 65<<20))
	for _, kit := range []string{"small", "large"} {
		s.Spawn(exec.Command("tar", "-czf", kit+".tgz", "-C", kit, ".")).Expect(0)
	}
	s.write("change.sh", `set -e; cat >/dev/null
for kit in small large; do
	cat $kit/edited
	chmod u+w $kit/edited; echo changed >>$kit/edited; rm $kit/removed; mkdir $kit/added
done`)

	s.Run("streaming", "-files", "change.sh", "-archives", "small.tgz#small,large.tgz#large", "-input", "in", "-output", "out", "-mapper", "sh change.sh")
	scenario.ExpectEqual(t, "what the tasks read", s.files("out")["part-00000"], strings.Repeat("fresh\t\n", 2*maps))
}

func TestATasksChangeToAnArchiveReachesNoTaskBesideIt(t *testing.T) {
	s := newScene(t, harness.Config{Jobtrackers: 1, Trackers: 1, TrackerFlags: []string{"--slots", strconv.Itoa(maps)}})
	s.StartAll()
	s.write("kit/notes", "")
	s.write("kit/padding", "")
	harness.Must(t, os.Truncate(filepath.Join(s.Dir, "kit/padding"), 65<<20))
	s.Spawn(exec.Command("tar", "-czf", "kit.tgz", "-C", "kit", ".")).Expect(0)
	s.write("arrivals", "")
	// All tasks start before any writes, and all write before any reads.
	s.write("change.sh", fmt.Sprintf(`set -e; cat >/dev/null
meet() { echo >>'%[1]s'; until [ $(wc -l <'%[1]s') -ge $1 ]; do sleep 0.01; done; }
meet %d
chmod u+w kit/notes; echo mine >>kit/notes
meet %d
cat kit/notes`, filepath.Join(s.Dir, "arrivals"), maps, 2*maps))

	s.Run("streaming", "-D", "mapreduce.map.maxattempts=1", "-files", "change.sh", "-archives", "kit.tgz#kit", "-input", "in", "-output", "out", "-mapper", "sh change.sh")
	scenario.ExpectEqual(t, "what the tasks read", s.files("out")["part-00000"], strings.Repeat("mine\t\n", maps))
}
