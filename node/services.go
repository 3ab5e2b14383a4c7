package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"
	"github.com/hashicorp/go-hclog"

	"github.com/drover/drover/cluster/gossip"
	"github.com/drover/drover/cluster/transport"
	"github.com/drover/drover/node/internal/telemetry"
	"github.com/drover/drover/node/lifecycle"
)

// A base holds the parts that both kinds of daemon have. Each is set once its
// service has started.
type base struct {
	*Daemon
	config      Config
	incarnation uint64
	// local means that the whole cluster lives and dies with this process.
	local bool

	port   *transport.Port
	gossip *gossip.Gossip
}

// service makes a service of a function that starts a part and returns how to stop it.
func service(name string, start func() (stop func() error, err error)) *lifecycle.Service {
	var stop func() error
	return lifecycle.NewService(name, lifecycle.Steps{
		Start: func(context.Context) (err error) {
			stop, err = start()
			return err
		},
		Stop: func(context.Context) error { return stop() },
	})
}

// background runs work in a goroutine. stop ends its context and waits for it.
func background(work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		work(ctx)
	}()
	return func() {
		cancel()
		<-done
	}
}

const lockFile = "lock"

// lockDir makes a data directory, and keeps other processes out of it.
func lockDir(dir string, mode fs.FileMode) (unlock func() error, err error) {
	lock, locked := flock.New(filepath.Join(dir, lockFile)), false
	if err = os.MkdirAll(dir, mode); err == nil {
		locked, err = lock.TryLock()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the data directory: %w; give --data one that you can write to", err)
	} else if !locked {
		return nil, fmt.Errorf("the data directory %s is in use by another Drover process; stop that, or give --data another", dir)
	}
	return lock.Unlock, nil
}

func (b *base) dataService(mode fs.FileMode) *lifecycle.Service {
	return service("data directory", func() (unlock func() error, err error) {
		if unlock, err = lockDir(b.config.DataDir, mode); err != nil {
			return nil, err
		}
		if err := checkRoomIfNew(b.config.DataDir); err != nil {
			return nil, errors.Join(fmt.Errorf("cannot use the data directory: %w; make room on its disk, or give --data another", err), unlock())
		}
		return unlock, nil
	})
}

// checkRoomIfNew fails if a data directory is unused and its disk is full. Bolt does not
// create a database atomically, and one that is cut short can never be opened. A used
// directory is let through, since its daemon frees room as it starts.
func checkRoomIfNew(dir string) error {
	const probeFile, probeBytes = "probe", 1 << 20
	entries, err := os.ReadDir(dir)
	isState := func(e fs.DirEntry) bool {
		return !slices.Contains([]string{lockFile, probeFile, "lost+found"}, e.Name())
	}
	if err != nil || slices.ContainsFunc(entries, isState) {
		return err
	}
	probe := filepath.Join(dir, probeFile)
	return cmp.Or(os.WriteFile(probe, make([]byte, probeBytes), 0o600), os.Remove(probe))
}

func (b *base) portService() *lifecycle.Service {
	return service("port", func() (stop func() error, err error) {
		if b.port, err = transport.Listen(b.config.Listen, b.config.Key, b.config.Log); err != nil {
			return nil, err
		}
		if b.addr, err = b.config.advertised(b.port.Addr()); err == nil {
			err = checkResolves(b.addr)
		}
		if err != nil {
			b.port.Close()
			return nil, err
		}
		return b.port.Close, nil
	})
}

// metricsService must start before the parts that emit metrics.
func (b *base) metricsService(ready func() error) *lifecycle.Service {
	if b.config.Metrics == "" {
		return lifecycle.NewService("metrics", lifecycle.Steps{})
	}
	return service("metrics", func() (func() error, error) {
		server, err := telemetry.Listen(b.config.Metrics, ready, b.config.Log)
		if err != nil {
			return nil, err
		}
		telemetry.SetKeyExpiry(b.config.Key.Expires())
		b.config.Log.Info("serving metrics", "address", server.Addr())
		return server.Close, nil
	})
}

func (b *base) gossipService(seeds func() []string, onLeader func(address string)) *lifecycle.Service {
	return service("gossip", func() (stop func() error, err error) {
		b.gossip, err = gossip.Start(gossip.Config{
			Name: b.config.Name, Incarnation: b.incarnation, Address: b.addr, Port: b.port, Key: b.config.Key,
			Seeds: seeds, OnLeader: onLeader, Log: b.config.Log,
		})
		return func() error {
			if !b.local {
				b.gossip.Leave()
			}
			return b.gossip.Stop()
		}, err
	})
}

// serveHTTP answers the port's HTTP calls. Stopping cuts those under way, all of
// which are safe to repeat.
func (b *base) serveHTTP(handler http.Handler, connState func(net.Conn, http.ConnState)) (stop func() error) {
	server := &http.Server{
		Handler:           handler,
		ConnState:         connState,
		ErrorLog:          b.config.Log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		// A follower forwards the calls of any number of clients over one connection.
		HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 4096, SendPingTimeout: 30 * time.Second},
	}
	wait := background(func(context.Context) {
		_ = server.Serve(b.port.Listener(transport.HTTP)) // the listener fails only by being closed
	})
	return func() error {
		defer wait()
		return server.Close()
	}
}
