package step

import (
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

var (
	// fatalSignals end a process that has no handler for them.
	fatalSignals    = []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGABRT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGTERM, syscall.SIGXCPU}
	harmlessSignals = []os.Signal{syscall.SIGCONT, syscall.SIGWINCH}
)

// A relay receives the signals that srun is to pass on to its tasks.
//
// A signal may have been sent to srun alone, or to all of the job's processes, as at a time limit. In the second case
// the tasks must not get it again, since many programs abort their cleanup at a second SIGTERM. To tell the two
// apart, the relay keeps a sentinel: an idle child that any such signal kills.
type relay struct {
	signals  chan os.Signal
	sentinel *exec.Cmd
	ask      io.Writer
	answer   io.Reader
}

func startRelay() *relay {
	r := &relay{signals: make(chan os.Signal, 16)}
	signal.Reset(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP) // the program's own handler would exit at the second
	signal.Notify(r.signals, slices.Concat(fatalSignals, harmlessSignals)...)
	r.startSentinel()
	return r
}

// startSentinel leaves the relay without one if it fails. All signals are then passed on.
func (r *relay) startSentinel() {
	r.sentinel = nil
	cmd := exec.Command("/bin/sh", "-c", "ulimit -c 0; while read -r line; do echo; done")
	cmd.Env, cmd.SysProcAttr = []string{}, &syscall.SysProcAttr{Setpgid: true}
	ask, askErr := cmd.StdinPipe()
	answer, answerErr := cmd.StdoutPipe()
	if askErr == nil && answerErr == nil && cmd.Start() == nil {
		r.sentinel, r.ask, r.answer = cmd, ask, answer
	}
}

// cameAlone reports whether a signal that has just come was sent to srun alone.
func (r *relay) cameAlone(signal os.Signal) bool {
	if r.sentinel == nil || !slices.Contains(fatalSignals, signal) {
		return true
	}
	time.Sleep(100 * time.Millisecond) // the sender may be going through the job's processes one by one
	_, _ = r.ask.Write([]byte{'\n'})   // if it has died, the read says so
	if _, err := r.answer.Read(make([]byte, 1)); err == nil {
		return true
	}
	r.stop()
	r.startSentinel()
	return false
}

func (r *relay) stop() {
	if r.sentinel != nil {
		_ = r.sentinel.Process.Kill() // it may have died already
		_ = r.sentinel.Wait()
	}
}
