// Drover is a highly available job tracker. This one program is its jobtracker,
// its tasktracker and its command line; `drover help` lists the commands. Through a
// link named hadoop, or sbatch or the like, it stands in for Hadoop's or Slurm's.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/hashicorp/go-hclog"

	"github.com/drover/drover/cmd/drover/internal/cli"
	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/node"
	"github.com/drover/drover/node/lifecycle"
)

// version is set with -ldflags "-X main.version=...".
var version string

// ownVersion returns the version that was set at link time, or else the one that Go recorded,
// as it does under `go install`.
func ownVersion() string {
	if version != "" {
		return version
	}
	if build, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(build.Main.Version, "v") {
		return build.Main.Version[1:]
	}
	return "devel"
}

func main() {
	delayFirstGC()
	if code, isRunner := node.RunnerMain(os.Args); isRunner {
		os.Exit(code)
	}

	// The log's level and format come from flags, so a daemon adds the sink.
	log := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard})
	hooks := lifecycle.NewHooks(log)
	code := cli.Run(untilSignal(), base.Process{
		Args:    cli.ArgsOf(os.Args),
		Stdin:   os.Stdin,
		Stdout:  os.Stdout,
		Stderr:  os.Stderr,
		Version: ownVersion(),
		Hooks:   hooks,
		Log:     log,
	})
	_ = hooks.Run() // it logs its failures, and they do not change the outcome
	os.Exit(code)
}

// delayFirstGC lets a short command, or the worker of a small task, end without a garbage collection, which
// would be a fifth of its CPU time. The program's start alone nearly reaches the heap of 4 MB that sets one off.
func delayFirstGC() {
	if os.Getenv("GOGC") == "" {
		usual := debug.SetGCPercent(300)
		runtime.AddCleanup(new(*int), func(percent int) { debug.SetGCPercent(percent) }, usual)
	}
}

// untilSignal returns a context that the first signal ends. A second signal
// ends the process.
func untilSignal() context.Context {
	// Writing to a closed stdout must return an error, not kill the process with SIGPIPE. We
	// catch the signal rather than ignore it, because tasks would inherit an ignored one.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	// Closing a terminal may send SIGHUP twice, so a SIGHUP never counts as the second signal.
	hangups := make(chan os.Signal, 1)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(hangups, syscall.SIGHUP)
	}

	ctx, stop := context.WithCancel(context.Background())
	go func() {
		select {
		case <-signals:
		case <-hangups:
		}
		stop()
		second := (<-signals).(syscall.Signal)
		fmt.Fprintln(os.Stderr, "drover: second signal; exiting at once")
		os.Exit(128 + int(second))
	}()
	return ctx
}
