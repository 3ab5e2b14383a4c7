package runner

import (
	"os"
	"os/signal"
	"syscall"
)

// resetSignals makes the commands that this thread starts begin with no signal blocked or ignored.
// Both are inherited, so otherwise a tracker that was started under nohup would pass that on.
func resetSignals() {
	// exec keeps a signal ignored, but resets one that has a handler. Go has installed a handler for
	// all but these.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT, syscall.SIGCONT, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU)
	// Stderr is a pipe to the tracker. A write to it after that has died must not kill the runner.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	resetSignalsOfOS()
}
