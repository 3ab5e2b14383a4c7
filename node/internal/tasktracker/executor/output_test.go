package executor

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/tasktracker/spool"
)

// noise returns the same n arbitrary bytes each time.
func noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func noiseFile(t *testing.T, n int) string {
	path := filepath.Join(t.TempDir(), "noise")
	check(t, os.WriteFile(path, noise(n), 0o600))
	return path
}

func TestWhereStdoutGoes(t *testing.T) {
	r := newRig(t, Config{})
	for _, test := range []struct {
		size                  int
		inline, alone         bool
		wantInline, wantSpool bool
	}{
		{size: 0, inline: true, alone: true},
		{size: 0},
		{size: 1, wantSpool: true},
		{size: 1, inline: true, alone: true, wantInline: true, wantSpool: true},
		{size: model.MaxInlineStdout, inline: true, wantInline: true},
		{size: model.MaxInlineStdout + 1, inline: true, wantSpool: true},
		{size: 20<<20 + 1, inline: true, alone: true, wantSpool: true},
	} {
		spec, want := commandJob("cat", noiseFile(t, test.size)), noise(test.size)
		if !test.alone {
			spec = sweep(spec)
		}
		assigned := r.assign(spec)
		assigned.Inline = test.inline
		a := r.start(assigned)
		result := a.ends(model.Result_SUCCEEDED)
		if result.StdoutSize != uint64(test.size) {
			t.Errorf("%+v: the size is %d", test, result.StdoutSize)
		}
		if inline := result.Stdout != nil; inline != test.wantInline || (inline && !bytes.Equal(result.Stdout, want)) {
			t.Errorf("%+v: wrong inline stdout, of %d bytes", test, len(result.Stdout))
		}
		if files := r.list(spoolDir, a.id.Task.Job.String()); (len(files) > 0) != test.wantSpool {
			t.Errorf("%+v: the spool holds %v", test, files)
		}
		if test.wantSpool && a.read(model.Stream_STDOUT) != string(want) {
			t.Errorf("%+v: wrong spooled stdout", test)
		}
	}
}

func TestOutputCanBeReadAsItComes(t *testing.T) {
	wait, open := gate(t)
	a := newRig(t, Config{}).run(script("printf one; printf two >&2; " + wait + "; printf three"))
	eventually(t, "both streams show", func() bool {
		return a.read(model.Stream_STDOUT) == "one" && a.read(model.Stream_STDERR) == "two"
	})
	open()
	if inline, spooled := a.succeeds(), a.read(model.Stream_STDOUT); inline != "onethree" || spooled != inline {
		t.Errorf("stdout is %q inline and %q in the spool", inline, spooled)
	}
}

func TestLongStderrKeepsItsHeadAndTail(t *testing.T) {
	const size = 9<<20 + 5
	r, want := newRig(t, Config{}), noise(size)
	spec := script("cat " + noiseFile(t, size) + " >&2; exit 1")
	a := r.run(spec)
	result := a.ends(model.Result_FAILED)
	if result.StderrSize != size || !bytes.Equal(result.StderrTail, want[size-model.MaxStderrTail:]) {
		t.Errorf("wrong size (%d) or tail", result.StderrSize)
	}
	var offset, kept uint64
	for offset < size {
		data, at, err := r.spool.Read(spool.Key{Attempt: a.id, Stream: model.Stream_STDERR}, offset)
		if err != nil || len(data) == 0 || !bytes.HasPrefix(want[at:], data) || (offset == 0 && at != 0) {
			t.Fatalf("read at %d: %d bytes at %d, %v", offset, len(data), at, err)
		}
		offset, kept = at+uint64(len(data)), kept+uint64(len(data))
	}
	if kept > 3<<20 {
		t.Errorf("kept %d bytes", kept)
	}

	noRoom := r.assign(spec)
	noRoom.Inline = false
	if tail := r.start(noRoom).ends(model.Result_FAILED).StderrTail; tail != nil {
		t.Errorf("a job with no room in the state got a tail of %d bytes", len(tail))
	}
}

func TestStdinIsEmpty(t *testing.T) {
	if got := newRig(t, Config{}).run(commandJob("cat")).succeeds(); got != "" {
		t.Errorf("got %q", got)
	}
}

func TestTaskThatClosesItsOutputRunsOn(t *testing.T) {
	newRig(t, Config{}).run(script("exec >&- 2>&-; sleep 0.1; exit 3")).ends(model.Result_FAILED, "status 3")
}
