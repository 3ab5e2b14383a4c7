package mapreduce_test

import (
	"os"
	"os/exec"
	"path/filepath"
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
