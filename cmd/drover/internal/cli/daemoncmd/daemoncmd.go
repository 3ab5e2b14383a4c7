// Package daemoncmd holds the commands that serve until they are stopped: jobtracker,
// tasktracker, dev and ui.
package daemoncmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
	"github.com/drover/drover/node"
)

const environmentHelp = `

Every flag can come from the environment instead: DROVER_DATA for --data,
DROVER_LOG_LEVEL for --log-level, and so on.`

// daemonFlags are the flags that both daemons have.
type daemonFlags struct {
	name, data, keyFile        string
	listen, advertise, metrics string
	join                       flagvalue.List
	log                        logFlags
}

func (f *daemonFlags) bind(cmd *cobra.Command, role identity.Role, listen string) {
	cmd.PreRunE = base.FromEnvironment
	flags := cmd.Flags()
	flags.StringVar(&f.name, "name", "", "its `NAME` in the cluster (default: the host name)")
	flags.StringVar(&f.data, "data", "", "the `DIR` for its state, which no other daemon may share")
	flags.StringVar(&f.keyFile, "key", "", "the "+role.File()+" `FILE` from drover init")
	flags.Var(&f.join, "join", "the jobtrackers, as `HOST:PORT,...`")
	flags.StringVar(&f.listen, "listen", listen, "the `HOST:PORT` to listen on, for TCP and UDP")
	flags.StringVar(&f.advertise, "advertise", "", "the `HOST[:PORT]` at which others reach it, if that is not --listen")
	flags.StringVar(&f.metrics, "metrics", "", "serve /metrics, /healthz and /readyz in plain HTTP at `HOST:PORT`")
	f.log.bind(cmd, hclog.Info)
}

func (f *daemonFlags) config(s *base.Session, role identity.Role) (node.Config, error) {
	if f.data == "" {
		return node.Config{}, fmt.Errorf("--data is missing; give it, or DROVER_DATA, a folder for this %s's state", role)
	}
	if f.keyFile == "" {
		return node.Config{}, fmt.Errorf("--key is missing; give it, or DROVER_KEY, the %s that `drover init DIR` writes", role.File())
	}
	key, err := identity.Load(f.keyFile)
	if _, unread := errors.AsType[*fs.PathError](err); unread {
		return node.Config{}, daemonExit(err) // the file's disk may be mounted later
	} else if err != nil {
		return node.Config{}, err
	}
	return node.Config{
		Name: f.name, DataDir: f.data, Key: key, Join: f.join,
		Listen: f.listen, Advertise: f.advertise, Metrics: f.metrics,
		Version: s.Version, Log: f.log.open(s, s.Stderr),
	}, nil
}

// cannotStart returns the error of a failed start, or nil if the start was interrupted by a
// signal.
func cannotStart(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// serve waits for a signal or a fatal error. The hooks then stop the daemon.
func serve(ctx context.Context, daemon *node.Daemon) error {
	select {
	case <-ctx.Done():
		return nil
	case err := <-daemon.Failed():
		return daemonExit(err)
	}
}

// daemonExit tells a supervisor whether to start the daemon again. The systemd units
// do so after ExitFailed, and not after ExitRefused.
func daemonExit(err error) error {
	if errors.Is(err, node.ErrRefused) {
		return base.ExitWith(base.ExitRefused, "%v", err)
	}
	return base.ExitWith(base.ExitFailed, "%v", err)
}

type logFlags struct {
	level flagvalue.LogLevel
	json  bool
}

func (f *logFlags) bind(cmd *cobra.Command, level hclog.Level) {
	f.level = flagvalue.LogLevel(level)
	cmd.Flags().Var(&f.level, "log-level", "trace, debug, info, warn, error or off")
	cmd.Flags().BoolVar(&f.json, "log-json", false, "log in JSON")
}

// open returns the daemon's log, and sends the log of the shutdown hooks to the same place.
func (f logFlags) open(s *base.Session, to io.Writer) hclog.Logger {
	options := &hclog.LoggerOptions{Output: to, Level: hclog.Level(f.level), JSONFormat: f.json}
	s.Log.RegisterSink(hclog.NewSinkAdapter(options))
	return hclog.New(options)
}
