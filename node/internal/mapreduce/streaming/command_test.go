package streaming

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/fsm/model"
)

func TestFindingTheProgram(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{"cat": "#!/bin/sh\necho shadowed\n", "bare": "echo bare $1\n", "crlf": "#!/bin/sh\r\n"} {
		must(t, os.WriteFile(name, []byte(text), 0o600))
	}
	must(t, os.Mkdir("echo", 0o700))
	for command, want := range map[string]string{
		"cat":         "shadowed\t\n",
		"./bare word": "bare word\t\n",
		"echo $HOME":  "$HOME\t\n",
		"absent x":    `mapper "absent x" cannot start: the program is not found`,
		"bin/absent":  `mapper "bin/absent" cannot start: there is no such file`,
		"crlf":        `mapper "crlf" cannot start: its interpreter is missing`,
	} {
		j := newJob(t)
		j.Mapper = program(strings.Fields(command)...)
		err := j.run("in\n")
		got := strings.Join(j.parts(), "")
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %q; want %q", command, got, want)
		}
	}
}

func TestAFailedCommandIsNamedAndLeavesItsStderrButNoPart(t *testing.T) {
	const fails, dies = "echo out; printf why >&2; exit 3", "printf why >&2; kill -9 $$"
	for _, c := range []struct {
		set  func(*job)
		code int
		want string
	}{
		{func(j *job) { j.Reduces, j.Mapper = 0, shell(fails) }, 3, `mapper "sh -c ` + fails + `" exited with status 3`},
		{func(j *job) { j.SortBytes, j.Combiner = 4<<10, shell(fails) }, 3, `combiner "sh -c ` + fails + `" exited with status 3`},
		{func(j *job) { j.Reducer = shell(dies) }, 137, `reducer "sh -c ` + dies + `" was ended by signal 9 (SIGKILL)`},
	} {
		j := newJob(t)
		c.set(j)
		err := j.run(strings.Repeat(strings.Repeat("x", 999)+"\n", 2000))
		if exit, ok := errors.AsType[*ExitError](err); !ok || exit.Code != c.code || err.Error() != c.want {
			t.Errorf("got %v; want %s", err, c.want)
		}
		if j.log.String() != "why" || j.parts() != nil {
			t.Errorf("%s: the log is %q, and the parts are %q", c.want, &j.log, j.parts())
		}
	}
}

func TestTimeout(t *testing.T) {
	const slowly = "for i in 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15; do sleep 0.1; %s; done"
	for name, c := range map[string]struct {
		script string
		fires  bool
	}{
		"silence":       {"exec sleep 60", true},
		"closed output": {"exec sleep 60 <&- >&- 2>&-", true},
		"reading":       {fmt.Sprintf(slowly, "read line"), false},
		"printing":      {fmt.Sprintf(slowly, "printf x"), false},
		"stderr":        {fmt.Sprintf(slowly, "printf . >&2"), false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := newJob(t)
			j.Mapper, j.Timeout = shell(c.script), time.Second
			if c.fires {
				j.Timeout = 50 * time.Millisecond
			}
			_, err := j.mapAll(j.input("in", strings.Repeat("line\n", 20), 0))
			if (err != nil) != c.fires || c.fires && !strings.Contains(err.Error(), "mapreduce.task.timeout") {
				t.Errorf("got %v", err)
			}
		})
	}
}

// end ends a process whose ID a command has printed, which must have been left running.
func end(t *testing.T, printed string) {
	pid, err := strconv.Atoi(strings.TrimSpace(printed))
	must(t, err)
	must(t, syscall.Kill(pid, syscall.SIGKILL))
}

func TestAnEndedContextReturnsAndLeavesTheCommandToTheCaller(t *testing.T) {
	j := newJob(t)
	j.Reduces, j.Mapper = 0, shell("echo $$ >&2; exec sleep 600")
	ctx, cancel := context.WithCancel(t.Context())
	a := j.attempt(0)
	a.Stderr = writerFunc(func(p []byte) (int, error) {
		defer cancel()
		return j.log.Write(p)
	})
	_, err := a.Map(ctx, j.input("in", strings.Repeat("line\n", 1<<18), 0)[0], nil)
	end(t, j.log.String())
	if !errors.Is(err, context.Canceled) || j.parts() != nil {
		t.Errorf("got %v and parts %q", err, j.parts())
	}
}

func TestStdoutIsReadToItsEnd(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	// The helper prints only once the task has noticed that its command has exited.
	fifo := j.dir + "/gate"
	must(t, syscall.Mkfifo(fifo, 0o600))
	gate, err := os.OpenFile(fifo, os.O_RDWR, 0)
	must(t, err)
	defer gate.Close()
	late := program("bash", "-c", `cat > >(read -r _ <"$0"; sort)`, fifo)
	j.Mapper, j.Combiner, j.Reducer, j.Timeout = late, late, late, time.Minute

	ended := make(chan error, 1)
	go func() { ended <- j.run("b\na\n") }()
	for _, role := range []string{"mapper", "combiner", "reducer"} {
		for poll := time.Tick(10 * time.Millisecond); j.meter.WaitsFor() != "a process that its "+role+" left holding its stdout"; {
			select {
			case err := <-ended:
				t.Fatalf("the task did not wait for its %s's helper: %v", role, err)
			case <-poll:
			}
		}
		_, err := gate.WriteString("\n")
		must(t, err)
	}
	if err := <-ended; err != nil || !slices.Equal(j.parts(), []string{"a\t\nb\t\n"}) || j.meter.WaitsFor() != "" {
		t.Errorf("got %q, %v", j.parts(), err)
	}
}

func TestTheTimeoutExplainsAStdoutThatNeverEnds(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.Mapper, j.Timeout = shell("sleep 600 & echo $! >&2; cat"), time.Second
	err := j.run("a\n")
	end(t, j.log.String())
	if err == nil || !strings.Contains(err.Error(), "has exited, but a process that it started still holds its stdout") {
		t.Errorf("got %v", err)
	}
}

func TestAProcessThatHoldsOnlyStderrDoesNotHoldTheTask(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.Mapper = shell("sleep 600 >/dev/null & echo $! >&2; cat")
	must(t, j.run("a\n"))
	end(t, j.log.String())
	if got := j.parts(); !slices.Equal(got, []string{"a\t\n"}) {
		t.Errorf("got %q", got)
	}
}

func TestReports(t *testing.T) {
	long := strings.Repeat("é", 300)
	const logged = "plain\r\nreporter:counter:G,spaced, 4\nreporter:counter:G,float,1.5\nreporter:counter:G,a,b,5\n" +
		"reporter:counter:G,short\n reporter:counter:G,indented,6\nreporter:other:x\nrep\n\n"
	stderr := "reporter:counter:G,n,2  \r\nreporter:counter: G,n,+3,\rreporter:counter:G,zero,0\nreporter:status:early\n" + logged +
		"reporter:counter:x" + long + ",\xff" + long + ",-1\nreporter:status: x" + long
	want := map[string]int64{"G/n": 5, "G/zero": 0, "x" + long[:126] + "/\uFFFD" + long[:60]: -1}
	for _, size := range []int{1, 7, len(stderr)} {
		var log strings.Builder
		r := reporter{prefix: "reporter:", log: &log, meter: new(Meter)}
		for piece := range slices.Chunk([]byte(stderr), size) {
			must(t, r.write(piece))
		}
		must(t, r.close())
		if diff := cmp.Diff(want, counters(r.meter, false)); diff != "" {
			t.Errorf("by %d (-want +got):\n%s", size, diff)
		}
		if _, status, _ := r.meter.Read(); status != "x"+long[:510] || log.String() != logged {
			t.Errorf("by %d: the status is %q, and the log %q", size, status, log.String())
		}
	}
}

func TestAnEndlessLineOfStderrIsNotHeld(t *testing.T) {
	for _, start := range []string{"", "reporter:status:", "reporter:counter:"} {
		r := reporter{prefix: "reporter:", log: new(strings.Builder), meter: new(Meter)}
		must(t, r.write([]byte(start)))
		for range 100 {
			must(t, r.write(make([]byte, 32<<10)))
		}
		if held := cap(r.held) + cap(r.logged); held > 4*maxReportBytes {
			t.Errorf("after %q, %d bytes are held", start, held)
		}
	}
}

func TestTooManyCountersFailTheAttempt(t *testing.T) {
	j := newJob(t)
	j.Mapper = shell(`n=0; while echo reporter:counter:G,$n,1 >&2; do n=$((n+1)); done`)
	want := fmt.Sprintf(`the counter "%d" of the group "G" is past the limit of %[1]d counters`, model.MaxCounters)
	if err := j.run(""); err == nil || !strings.HasPrefix(err.Error(), want) {
		t.Errorf("got %v; want %s", err, want)
	}
}
