package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/node"
)

const environmentHelp = `

Every flag can come from the environment instead: DROVER_DATA for --data,
DROVER_LOG_LEVEL for --log-level, and so on.`

// daemonFlags are the flags that both daemons have.
type daemonFlags struct {
	name, data, keyFile        string
	listen, advertise, metrics string
	join                       list
	log                        logFlags
}

func (f *daemonFlags) bind(cmd *cobra.Command, role identity.Role, listen string) {
	cmd.PreRunE = fromEnvironment
	flags := cmd.Flags()
	flags.StringVar(&f.name, "name", "", "its `NAME` in the cluster (default: the host name)")
	flags.StringVar(&f.data, "data", "", "the `DIR` for its state, which is its alone")
	flags.StringVar(&f.keyFile, "key", "", "the "+role.File()+" `FILE` from drover init")
	flags.Var(&f.join, "join", "the jobtrackers, as `HOST:PORT,...`")
	flags.StringVar(&f.listen, "listen", listen, "the `HOST:PORT` to listen on, for TCP and UDP")
	flags.StringVar(&f.advertise, "advertise", "", "the `HOST[:PORT]` at which others reach it, if that is not --listen")
	flags.StringVar(&f.metrics, "metrics", "", "serve /metrics, /healthz and /readyz in plain HTTP at `HOST:PORT`")
	f.log.bind(cmd, hclog.Info)
}

func (f *daemonFlags) config(s *session, role identity.Role) (node.Config, error) {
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

// cannotStart returns err, unless it only means that we were told to stop.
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
// do so after exitFailed, and not after exitRefused.
func daemonExit(err error) error {
	if errors.Is(err, node.ErrRefused) {
		return exitWith(exitRefused, "%v", err)
	}
	return exitWith(exitFailed, "%v", err)
}
