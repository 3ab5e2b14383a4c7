package base

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/node/client"
)

var errNoCluster = errors.New(`no cluster to talk to
  to try a job with no set-up:  drover run --local -- COMMAND, or drover streaming --local ...
  to keep a cluster here:       drover dev
  to use one that is running:   drover login HOST:PORT,... KEY-FILE
                                (or give --addr and --key, or set DROVER_ADDR and DROVER_KEY)`)

// An Endpoint is where a cluster is, and the key to it.
type Endpoint struct {
	Addrs   flagvalue.List     `json:"addrs"`
	KeyFile flagvalue.NonEmpty `json:"key_file"`
}

// ConnectFlags are the flags of every command that talks to a cluster.
type ConnectFlags struct {
	Endpoint
	Timeout flagvalue.Duration
}

// Bind adds the flags to cmd.
func (f *ConnectFlags) Bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Var(&f.Addrs, "addr", "the jobtrackers, as `HOST:PORT,...` (else DROVER_ADDR, your login, or a running drover dev)")
	flags.Var(&f.KeyFile, "key", "your key `FILE` (else DROVER_KEY, or your login)")
	flags.Var(&f.Timeout, "timeout", "how long to wait for the cluster to answer (30s); if given, it also limits a wait such as that for a job")
}

// find looks for the addresses and for the key separately, in this order: the flags, the
// environment, the saved login, a running `drover dev`.
func (f *ConnectFlags) find(ctx context.Context) (Endpoint, error) {
	e := f.Endpoint
	if addrs := os.Getenv("DROVER_ADDR"); len(e.Addrs) == 0 && addrs != "" {
		if err := e.Addrs.Set(addrs); err != nil {
			return e, fmt.Errorf("invalid value %q in DROVER_ADDR: %w", addrs, err)
		}
	}
	e.KeyFile = cmp.Or(e.KeyFile, flagvalue.NonEmpty(os.Getenv("DROVER_KEY")))
	if len(e.Addrs) == 0 || e.KeyFile == "" {
		saved, err := SavedLogin()
		if err != nil {
			return e, err
		}
		if e.KeyFile = cmp.Or(e.KeyFile, saved.KeyFile); len(e.Addrs) == 0 {
			e.Addrs = saved.Addrs
		}
	}
	switch {
	case len(e.Addrs) == 0:
		dev, err := findDev(ctx, f.callTimeout())
		dev.KeyFile = cmp.Or(e.KeyFile, dev.KeyFile)
		return dev, err
	case e.KeyFile == "":
		return e, fmt.Errorf("no key for the cluster at %s; give --key FILE or set DROVER_KEY, such as to the admin.key that `drover init` wrote", &e.Addrs)
	default:
		return e, nil
	}
}

func (f *ConnectFlags) callTimeout() time.Duration {
	return cmp.Or(time.Duration(f.Timeout), client.DefaultTimeout)
}

// Connect finds the cluster and returns a connection to it, which the caller must close.
func (f *ConnectFlags) Connect(ctx context.Context, s *Session) (*Connection, error) {
	e, err := f.find(ctx)
	if err != nil {
		return nil, err
	}
	return f.Dial(s, e)
}

// Use connects to the cluster, and runs work as Interruptibly does.
func (f *ConnectFlags) Use(ctx context.Context, s *Session, work func(*Connection) error) error {
	c, err := f.Connect(ctx, s)
	if err != nil {
		return err
	}
	defer c.Close()
	return s.Interruptibly(ctx, func() error { return work(c) })
}

// Dial is Connect for a cluster whose endpoint is known.
func (f *ConnectFlags) Dial(s *Session, e Endpoint) (*Connection, error) {
	key, err := identity.Load(string(e.KeyFile))
	if err != nil {
		return nil, err
	}
	c := &Connection{Addrs: e.Addrs, Caller: key.Identity(), Screen: s.Screen, WaitLimit: time.Duration(f.Timeout)}
	c.Client, err = client.New(client.Config{Addrs: e.Addrs, Key: key, Timeout: f.callTimeout(), OnOutage: c.ReportOutage})
	return c, err
}

// A Connection is a client of a cluster, together with the screen of the command that uses it.
type Connection struct {
	*client.Client
	Addrs flagvalue.List
	// Caller is whose key the client has.
	Caller identity.Identity
	Screen *screen.Screen
	// WaitLimit is the user's --timeout, or 0.
	WaitLimit time.Duration
	// Throwaway means that the cluster, and all it holds, ends with the command.
	Throwaway bool

	mu         sync.Mutex
	outageSaid time.Time
}

// WaitContext returns the context for a long wait. It has a deadline only if the user gave
// --timeout.
func (c *Connection) WaitContext(ctx context.Context) (context.Context, context.CancelFunc) {
	if c.WaitLimit == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, c.WaitLimit)
}

// ReportOutage tells the user that the cluster does not answer, at most once a minute.
func (c *Connection) ReportOutage(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.outageSaid) > time.Minute {
		c.outageSaid = time.Now()
		c.Screen.Say("still waiting, with %v", cause)
	}
}
