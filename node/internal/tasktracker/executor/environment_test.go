package executor

import (
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/fsm/model"
)

// environmentOf runs an attempt that prints its environment.
func (r *rig) environmentOf(a *model.Assignment) environment {
	a.Inline = false
	run := r.start(a)
	run.succeeds()
	env := environment{}
	for pair := range strings.SplitSeq(strings.TrimSuffix(run.read(model.Stream_STDOUT), "\x00"), "\x00") {
		before := len(env)
		if env.set(pair); len(env) == before {
			r.t.Errorf("%q sets no new variable", pair)
		}
	}
	return env
}

func TestEnvironment(t *testing.T) {
	for _, name := range []string{"LANG", "PASSED", "OVERRIDDEN", "PRIVATE", "DROVER_KEY"} {
		t.Setenv(name, "tracker's")
	}
	me, err := user.Current()
	check(t, err)
	r := newRig(t, Config{Tracker: "t1", PassEnv: []string{"PASSED", "OVERRIDDEN", "UNSET", "DROVER_KEY"}})
	spec := sweep(commandJob("env", "-0"))
	spec.Env = [][]byte{[]byte("OVERRIDDEN=job's"), []byte("RAW=a=\xff"), []byte("DROVER_TASK=0"), []byte("DROVER_TRACKER=x"), []byte("DROVER_OUT=/")}
	a := r.assign(spec)
	a.TaskNumber, a.Item, a.Attempt.Number = 12, []byte("an \xff item"), 3

	got := r.environmentOf(a)
	mentions(t, got["DROVER_OUT"], r.config.Dir)
	want := environment{
		"PATH": os.Getenv("PATH"), "LANG": "tracker's", "HOME": me.HomeDir, "USER": me.Username, "TMPDIR": got["TMPDIR"],
		"DROVER_OUT": got["DROVER_OUT"],
		"PASSED":     "tracker's", "OVERRIDDEN": "job's", "RAW": "a=\xff",
		"DROVER_JOB": "job_202612251200_0007", "DROVER_TASK": "12", "DROVER_ITEM": "an \xff item",
		"DROVER_ATTEMPT": "3", "DROVER_TRACKER": "t1", "DROVER_HOST": "", "DROVER_CPUS": "1", "LOGNAME": me.Username, "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
	}
	for _, name := range model.ThreadVariables() {
		want[name] = "1"
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestInheritedEnvironment(t *testing.T) {
	dir, cwd := t.TempDir(), t.TempDir()
	for _, name := range []string{"OTHER", "HOME", "PWD", "TMPDIR", "DROVER_KEY", "DROVER_ITEM"} {
		t.Setenv(name, "caller's")
	}
	r, spec := newRig(t, Config{Dir: dir, InheritEnv: true}), commandJob("env", "-0")
	spec.Cwd = []byte(cwd)
	got := r.environmentOf(r.assign(spec))
	if !filepath.IsAbs(got["TMPDIR"]) {
		t.Errorf("TMPDIR is %q", got["TMPDIR"])
	}
	for name, want := range (environment{"OTHER": "caller's", "HOME": "caller's", "PWD": cwd, "DROVER_KEY": "", "DROVER_ITEM": ""}) {
		if got[name] != want {
			t.Errorf("%s is %q, want %q", name, got[name], want)
		}
	}
}

func TestThreadsFollowTheCPUsUnlessTheJobSays(t *testing.T) {
	r := newRig(t, Config{})
	for setting, want := range map[string]string{"OTHER=": "3 3 3", "MKL_NUM_THREADS=8": "3 3 8", "OMP_NUM_THREADS=2": "3 2 unset", "DROVER_CPUS=9": "3 3 3"} {
		spec := script(`printf %s "$DROVER_CPUS $OMP_NUM_THREADS ${MKL_NUM_THREADS-unset}"`)
		spec.Env = [][]byte{[]byte(setting)}
		a := r.assign(spec)
		a.Claim = model.Amount{Slots: 3}.Message()
		if got := r.start(a).succeeds(); got != want {
			t.Errorf("with %s, got %q, want %q", setting, got, want)
		}
	}
}

func TestTMPDIRIsShortWhereverTheDataIs(t *testing.T) {
	dir := filepath.Join(t.TempDir(), strings.Repeat("long", 30))
	r := newRig(t, Config{Dir: dir})
	tmp, target, _ := strings.Cut(r.run(script(`cd -P "$TMPDIR" && printf '%s %s' "$TMPDIR" "$PWD"`)).succeeds(), " ")
	if len(tmp) > 64 || !strings.Contains(target, "longlong") {
		t.Errorf("TMPDIR is %s, which leads to %s", tmp, target)
	}
	check(t, r.Close())
	if _, err := os.Lstat(filepath.Dir(filepath.Dir(tmp))); err == nil {
		t.Errorf("the link in %s is left", tmp)
	}
}

func TestJobsPathFindsTheCommand(t *testing.T) {
	r, dir := newRig(t, Config{}), t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, "bin"), 0o755))
	check(t, os.WriteFile(filepath.Join(dir, "bin", "false"), []byte("#!/bin/sh\nprintf '[%s]' \"$@\"\n"), 0o755))
	for _, path := range []string{dir + "/bin:/bin", "absent:bin:/bin"} {
		spec := sweep(commandJob("false", "{}", "{#}"))
		spec.Cwd, spec.Env = []byte(dir), [][]byte{[]byte("PATH=" + path)}
		a := r.assign(spec)
		a.Item = []byte("$(a) b")
		if got := r.start(a).succeeds(); got != "[$(a) b][1]" {
			t.Errorf("with PATH %s, got %q", path, got)
		}
	}
}

func TestRunAsNobody(t *testing.T) {
	nobody, err := user.Lookup("nobody")
	if err != nil || os.Geteuid() != 0 {
		t.Skip("needs root, and a user named nobody")
	}
	parent, err := os.MkdirTemp("/tmp", "drover") //nolint:usetesting // only root can reach t.TempDir
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(parent)) })
	files := shipped(t, map[string]string{"data": "shipped"})
	config := Config{Dir: filepath.Join(parent, "tasks"), RunAs: "nobody", FetchChunk: files.fetch}

	if _, err := Open(config); err == nil {
		t.Fatal("opened a folder that the tasks cannot reach")
	} else {
		mentions(t, err.Error(), `"nobody"`, "chmod o+x", parent)
	}
	check(t, os.Chmod(parent, 0o711))
	r := newRig(t, config)

	got := r.run(files.job(`echo $(id -u) $(id -G) $USER $HOME; echo ! >>data; cp data $TMPDIR; cat $TMPDIR/data >/dev/stdout`)).succeeds()
	if want := nobody.Uid + " " + nobody.Gid + " nobody " + nobody.HomeDir + "\nshipped!\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	for _, dir := range []string{spoolDir, filesDir, scratchDir} {
		r.run(commandJob("ls", filepath.Join(config.Dir, dir))).ends(model.Result_FAILED, "exited")
	}

	// After a runner's death it is root that cleans up, and follows no link.
	precious := filepath.Join(parent, "precious")
	check(t, os.WriteFile(precious, nil, 0o600))
	r.run(script("rmdir $TMPDIR; ln -s " + parent + " $TMPDIR; kill -9 $PPID")).ends(model.Result_LOST)
	if left := r.list(scratchDir, "*"); !exists(precious) || len(left) > 0 {
		t.Errorf("a link was followed, or %v left", left)
	}
}

func TestOpenRefuses(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(file, nil, 0o600))
	tests := map[string]Config{
		"no such user":    {Dir: t.TempDir(), RunAs: "no-such-drover-user"},
		"not a directory": {Dir: file},
	}
	if os.Geteuid() != 0 {
		tests["only root"] = Config{Dir: t.TempDir(), RunAs: "root"}
	}
	for phrase, config := range tests {
		if _, err := Open(config); err == nil {
			t.Errorf("opened %+v", config)
		} else {
			mentions(t, err.Error(), phrase, config.RunAs)
		}
	}
}

func TestTasksSeeOnlyTheirOwnGPUs(t *testing.T) {
	spec := script(`printf %s "${CUDA_VISIBLE_DEVICES-unset}"`)
	asking := script(string(spec.Command[2]))
	asking.Env = [][]byte{[]byte("CUDA_VISIBLE_DEVICES=9")}
	with, without := newRig(t, Config{HasGPUs: true}), newRig(t, Config{})
	given := with.assign(asking)
	given.Gpus = []string{"3", "1"}
	for want, a := range map[string]*trial{"3,1": with.start(given), "": with.run(asking), "unset": without.run(spec), "9": without.run(asking)} {
		if got := a.succeeds(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestRowsReachAScript(t *testing.T) {
	r, spec := newRig(t, Config{}), commandJob(`printf '%s|' {b} "$DROVER_ITEM"`)
	spec.Shell, spec.Columns, spec.Items = true, [][]byte{[]byte("a"), []byte("b")}, []*model.ChunkRef{{Items: 1}}
	a := r.assign(spec)
	a.Item = model.Row([][]byte{[]byte("007"), []byte("x, $y")})
	if got := r.start(a).succeeds(); got != `x, $y|007,"x, $y"|` {
		t.Errorf("got %q", got)
	}
}
