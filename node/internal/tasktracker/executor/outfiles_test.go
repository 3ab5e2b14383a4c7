package executor

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/jobspec"
)

// leave fills DROVER_OUT with one of each kind of thing.
const leave = `cd "$DROVER_OUT"; mkdir -p a/empty; echo $DROVER_TASK >a/run; chmod +x a/run; ln -s /no/where link; mkfifo pipe;`

// files describes the archive of an attempt that has ended.
func (a *trial) files() map[string]string {
	a.t.Helper()
	found := map[string]string{}
	for archive := tar.NewReader(strings.NewReader(a.read(model.Stream_FILES))); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return found
		}
		check(a.t, err)
		content, err := io.ReadAll(archive)
		check(a.t, err)
		found[strings.TrimSuffix(header.Name, "/")] = describe(header.FileInfo().Mode(), header.Linkname+string(content))
	}
}

func describe(mode fs.FileMode, content string) string {
	switch {
	case mode.IsDir():
		return "folder"
	case mode.Type() == fs.ModeSymlink:
		return "-> " + content
	case mode&0o100 != 0:
		return "program " + content
	default:
		return content
	}
}

func TestFilesStayOnTheTracker(t *testing.T) {
	r := newRig(t, Config{})
	want := map[string]string{"a": "folder", "a/empty": "folder", "a/run": "program 1\n", "link": "-> /no/where", "b\xff": strings.Repeat("\x00", 3<<20)}
	for ending, outcome := range map[string]model.Result_Outcome{"true": model.Result_SUCCEEDED, "false": model.Result_FAILED} {
		a := r.run(script(leave + `head -c 3145728 /dev/zero >"$(printf 'b\377')";` + ending))
		if result := a.ends(outcome); result.FilesSize != uint64(len(a.read(model.Stream_FILES))) || !cmp.Equal(want, a.files()) {
			t.Errorf("after %s, the archive of %d bytes holds %.40q", ending, result.FilesSize, a.files())
		}
	}
}

func TestLinksIntoAnAttemptsFoldersAreArchivedAsTheirBytes(t *testing.T) {
	r := newRig(t, Config{})
	attached := filepath.Join(t.TempDir(), "attached")
	check(t, os.WriteFile(attached, []byte("attached"), 0o600))
	spec := script(`printf cwd >result; mkdir "$TMPDIR/dir"; printf tmp >"$TMPDIR/dir/file"; printf out >"$DROVER_OUT/own"
		ln -s "$PWD/result" "$PWD/data" "$TMPDIR/dir" "$DROVER_OUT"
		ln -s "$DROVER_OUT/own" "$DROVER_OUT/absolute"; ln -s own "$DROVER_OUT/relative"`)
	spec.Attachments = []*model.Attachment{{Name: []byte("data"), Source: &model.Attachment_Url{Url: "file://" + attached}}}
	a := r.run(spec)
	a.ends(model.Result_SUCCEEDED)
	want := map[string]string{
		"result": "cwd", "data": "program attached", "dir": "folder", "dir/file": "tmp",
		"own": "out", "absolute": "out", "relative": "-> own",
	}
	if diff := cmp.Diff(want, a.files()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	r.run(script(`ln -s "$DROVER_OUT" "$DROVER_OUT/again"`)).ends(model.Result_FAILED, `"again"`, "circle")

	failed := r.run(script(`printf clue >"$DROVER_OUT/log"; ln -s "$PWD/unwritten" "$DROVER_OUT"; exit 3`))
	if failed.ends(model.Result_FAILED, "status 3"); !cmp.Equal(failed.files(), map[string]string{"log": "clue"}) {
		t.Errorf("a failed command has left %q", failed.files())
	}
}

func TestNoFilesNoArchive(t *testing.T) {
	r := newRig(t, Config{})
	for _, text := range []string{"true", `cd "$DROVER_OUT"; touch a; rm a`, `rmdir "$DROVER_OUT"`} {
		if size := r.run(script(text)).ends(model.Result_SUCCEEDED).FilesSize; size != 0 {
			t.Errorf("%q left %d bytes", text, size)
		}
	}
	r.run(script(`rmdir "$DROVER_OUT"; touch "$DROVER_OUT"`)).ends(model.Result_FAILED, "$DROVER_OUT", "not a directory")

	killed := r.run(script(leave + "echo 1; sleep 300"))
	killed.pids(1)
	killed.cancel()
	killed.ends(model.Result_KILLED)
	if archives := r.list(spoolDir, "*", "*.files"); len(archives) > 0 {
		t.Errorf("found %q", archives)
	}
}

// A sparse file takes the task no time, and would take the runner hours.
func TestKillInterruptsTheArchive(t *testing.T) {
	r := newRig(t, Config{})
	a := r.run(script(`dd if=/dev/null of="$DROVER_OUT/huge" bs=1048576 seek=1000000`))
	eventually(t, "the archive begins", func() bool { return len(r.list(spoolDir, "*", "*.files")) > 0 })
	a.cancel()
	if result := a.ends(model.Result_KILLED); result.ExitCode == nil || result.FilesSize != 0 || len(r.list(spoolDir, "*", "*.files")) > 0 {
		t.Errorf("the runner had to be killed, or a piece was kept: %v", result)
	}
}

// withOutput returns a sweep of three tasks, and the folder that it has claimed.
func withOutput(t *testing.T, text string) (*model.JobSpec, string) {
	job, out := jobspec.New("sh", "-c", text), filepath.Join(t.TempDir(), "out")
	job.Spec.Ranges = []*model.Range{{First: 7, Last: 200_007, Step: 100_000}}
	check(t, job.ClaimOutput(t.Context(), "file://"+out))
	return job.Spec, out
}

func TestOutputIsStagedAndPublished(t *testing.T) {
	winners := new(api.ListWinnersResponse)
	r := newRig(t, Config{ListWinners: func(context.Context, *api.ListWinnersRequest) (*api.ListWinnersResponse, error) { return winners, nil }})
	spec, out := withOutput(t, `[ {#} = 200007 ] || { head -c {#} /dev/zero; `+leave+` }; [ {#} != 7 -o $DROVER_ATTEMPT = 1 ]`)
	job := r.assign(spec).Attempt.Job
	start := func(index, number uint32) *trial {
		return r.start(&model.Assignment{Attempt: &model.AttemptRef{Job: job, Task: index, Number: number}, TaskNumber: spec.TaskNumber(index)})
	}

	start(0, 0).ends(model.Result_FAILED, "status 1")
	for index, size := range []int{7, 100_007, 0} {
		a := start(uint32(index), 1)
		if result := a.ends(model.Result_SUCCEEDED); result.FilesSize != 0 || len(a.read(model.Stream_STDOUT)) != size {
			t.Errorf("task %d: got %v", index, result)
		}
		winners.Winners = append(winners.Winners, &api.Winner{Attempt: a.id.Ref()})
	}
	winners.Next, winners.Complete = 3, true
	// The tasks' limits are not the publisher's.
	r.start(&model.Assignment{Attempt: &model.AttemptRef{Job: job, Task: 3}, TimeLimitMs: 1}).succeeds()

	want := map[string]string{".": "folder", "_SUCCESS": "", "part-00007": strings.Repeat("\x00", 7), "part-100007": strings.Repeat("\x00", 100_007), "part-200007": ""}
	for _, name := range []string{"00007", "100007"} {
		want[name], want[name+"/a"], want[name+"/a/empty"] = "folder", "folder", "folder"
		want[name+"/a/run"], want[name+"/link"] = "program "+strings.TrimLeft(name, "0")+"\n", "-> /no/where"
	}
	got := map[string]string{}
	check(t, fs.WalkDir(os.DirFS(out), ".", func(name string, entry fs.DirEntry, err error) error {
		check(t, err)
		info, err := entry.Info()
		content, _ := os.ReadFile(filepath.Join(out, name))
		target, _ := os.Readlink(filepath.Join(out, name))
		got[name] = describe(info.Mode(), target+string(content))
		return err
	}))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%.2000s", diff)
	}
}

func TestOutputThatCannotBeStaged(t *testing.T) {
	r := newRig(t, Config{})
	spec, out := withOutput(t, `touch "$DROVER_OUT/.drover-tmp-"`)
	a := r.run(spec)
	a.ends(model.Result_FAILED, "cannot store its output", out, "reserved")
	mentions(t, a.read(model.Stream_STDERR), "attempt_")
	if staged, _ := filepath.Glob(out + "/_temporary/*/*"); len(staged) != 1 {
		t.Errorf("more than the marker is staged: %q", staged)
	}

	check(t, os.RemoveAll(out))
	if result := r.run(spec).ends(model.Result_FAILED, "not shared"); result.ExitCode != nil || exists(out) {
		t.Errorf("the command ran, or the folder came back: %v", result)
	}
}
