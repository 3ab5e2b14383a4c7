package runner

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/go-hclog"

	"github.com/drover/drover/fsm/model"
)

type notes []string

func (*notes) Wait(string)   {}
func (*notes) Measure(Usage) {}

func (n *notes) Write(stream model.Stream, offset uint64, data []byte) {
	*n = append(*n, fmt.Sprintf("%s at %d: %s", stream, offset, data))
}

// backlog is what a runner of format 2 leaves for a tracker of any later release. The frame of kind '?' stands
// for one that a still later runner might add.
const backlog = "c\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x03one" +
	"0\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x00\x03out" +
	"?\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01!" +
	"1\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x03err" +
	"2\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x03tar" +
	"x\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\xb8" +
	`{"Started":"2001-09-09T01:46:40Z","Duration":1000000000,"Status":1792,"Cancelled":true,"Abandoned":true,` +
	`"Exceeded":2,"CPUTime":5,"PeakMemory":6,"Unsaved":"u","Refusal":"r","Fault":"f"}`

func resume(t *testing.T, backlog, command string) (Exit, notes, error) {
	t.Helper()
	root, err := os.OpenRoot(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	if err := root.WriteFile("gone", []byte(backlog), 0o600); err != nil {
		t.Fatal(err)
	}
	var out notes
	exit, err := (&Registry{Root: root, Dir: ".", Scratch: "scratch", Log: hclog.NewNullLogger()}).Adopt("gone").Resume(t.Context(), command, Timing{}, new(Mailbox), &out)
	return exit, out, err
}

func TestBacklogOfFormat2IsRead(t *testing.T) {
	exit, out, err := resume(t, backlog, "one")
	want := Exit{Started: time.Unix(1e9, 0), Duration: time.Second, Status: 7 << 8, Cancelled: true, Abandoned: true,
		Exceeded: MemoryLimit, CPUTime: 5, PeakMemory: 6, Unsaved: "u", Refusal: "r", Fault: "f"}
	if diff := cmp.Diff(want, exit) + cmp.Diff(notes{"STDOUT at 256: out", "STDERR at 0: err", "FILES at 0: tar"}, out); diff != "" || err != nil {
		t.Errorf("error %v (-want +got):\n%s", err, diff)
	}
}

func TestBacklogThatIsCutShortGivesNoExit(t *testing.T) {
	for size := range len(backlog) {
		if exit, _, err := resume(t, backlog[:size], "one"); err == nil {
			t.Fatalf("%d bytes of %d give %+v", size, len(backlog), exit)
		}
	}
}

func TestResultOfARunnersEarlierCommandIsNotTakenForTheNext(t *testing.T) {
	if exit, out, err := resume(t, backlog, "two"); !cmp.Equal(exit, Exit{Cancelled: true}) || out != nil || err != nil {
		t.Errorf("got %+v, %q and %v, want a command that never started", exit, out, err)
	}
}
