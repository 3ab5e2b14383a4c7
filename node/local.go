package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/hashicorp/go-hclog"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/cluster/transport"
	"github.com/drover/drover/node/lifecycle"
)

const (
	localName     = "local"
	localListener = "127.0.0.1:0"
)

// LocalConfig describes a cluster of one jobtracker and one tracker, in this
// process and on loopback. Its tasks run as the current user.
type LocalConfig struct {
	// DataDir holds its keys and state, unless it is a Throwaway.
	DataDir string
	// Slots defaults to the number of cores.
	Slots int
	// GPUs default to those that CUDA_VISIBLE_DEVICES names.
	GPUs []string
	// A Throwaway leaves nothing behind, and its tasks inherit the environment.
	Throwaway bool
	Version   string
	// Log may be nil.
	Log hclog.Logger
}

// A Local is a running local cluster. Its Addr is the jobtracker's.
type Local struct {
	*Daemon
	// KeyFile is the path of the admin's key.
	KeyFile string
}

// StartLocal starts a local cluster, and returns once it can run jobs. The caller
// must run the hooks even if it fails.
func StartLocal(ctx context.Context, config LocalConfig, hooks *lifecycle.Hooks) (*Local, error) {
	dir, err := claimLocalDir(config, hooks)
	if err != nil {
		return nil, err
	}
	keyDir := filepath.Join(dir, "keys")
	if err := initLocalKeys(keyDir); err != nil {
		return nil, err
	}
	configFor := func(role identity.Role, join ...string) (Config, error) {
		key, err := identity.Load(filepath.Join(keyDir, role.File()))
		return Config{
			Name: localName, DataDir: filepath.Join(dir, string(role)), Listen: localListener, Join: join,
			Key: key, Version: config.Version, Log: config.Log,
		}, err
	}

	common, err := configFor(identity.Jobtracker)
	if err != nil {
		return nil, err
	}
	j, err := startLocalJobtracker(ctx, common, filepath.Join(dir, "address"), hooks)
	if err != nil {
		return nil, err
	}
	if common, err = configFor(identity.Tasktracker, j.addr); err != nil {
		return nil, err
	}
	// Share the channel, so that a failure of either daemon is reported as the cluster's.
	b := base{Daemon: &Daemon{failed: j.failed}, local: true}
	if len(config.GPUs) == 0 {
		config.GPUs = visibleGPUs(os.Getenv("CUDA_VISIBLE_DEVICES"))
	}
	t, err := startTracker(ctx, TasktrackerConfig{Config: common, Host: "localhost", Slots: config.Slots, GPUs: config.GPUs}, hooks, b, config.Throwaway)
	if err != nil {
		return nil, err
	}

	select {
	case <-t.tracker.Joined():
		return &Local{Daemon: j.Daemon, KeyFile: filepath.Join(keyDir, identity.Admin.File())}, nil
	case err := <-j.failed:
		return nil, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// visibleGPUs parses CUDA_VISIBLE_DEVICES. It stops at the first entry that is invalid or
// repeated, so the usual "-1" gives no GPUs.
func visibleGPUs(list string) (ids []string) {
	gpuID := regexp.MustCompile(`^(\d+|(GPU|MIG)-[\w/-]+)$`)
	for id := range strings.SplitSeq(list, ",") {
		if id = strings.TrimSpace(id); !gpuID.MatchString(id) || slices.Contains(ids, id) {
			break
		}
		ids = append(ids, id)
	}
	return ids
}

// startLocalJobtracker listens where it did last time if it can, so that clients'
// waits outlast a restart.
func startLocalJobtracker(ctx context.Context, config Config, addressFile string, hooks *lifecycle.Hooks) (*jobtracker, error) {
	if last, err := os.ReadFile(addressFile); err == nil {
		if port, err := transport.Listen(string(last), config.Key, hclog.NewNullLogger()); err == nil && port.Close() == nil {
			config.Listen = string(last)
		}
	}
	j, err := startJobtracker(ctx, JobtrackerConfig{Config: config}, hooks, base{Daemon: newDaemon(), local: true})
	if err != nil {
		return nil, err
	}
	return j, renameio.WriteFile(addressFile, []byte(j.addr), 0o600)
}

// claimLocalDir returns the cluster's directory, and adds the hook that lets go of it.
func claimLocalDir(config LocalConfig, hooks *lifecycle.Hooks) (dir string, err error) {
	var release func() error
	if config.Throwaway {
		if dir, err = os.MkdirTemp("", "drover-"); err != nil {
			return "", fmt.Errorf("cannot make a local cluster: %w; set TMPDIR to a directory that you can write to", err)
		}
		release = func() error { return os.RemoveAll(dir) }
	} else if dir, err = filepath.Abs(config.DataDir); err != nil {
		return "", err
	} else if release, err = lockDir(dir, 0o700); err != nil {
		return "", err
	}
	err = hooks.Add(lifecycle.Hook{Name: "release " + dir, Priority: priorityCleanUp, Run: func(context.Context) error { return release() }})
	if err != nil {
		return "", errors.Join(err, release())
	}
	return dir, nil
}

// initLocalKeys creates the cluster's keys if they do not exist. It renames a finished folder
// into place, so a crash never leaves only some of them.
func initLocalKeys(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	staging := dir + ".new"
	if err := os.RemoveAll(staging); err != nil {
		return err
	}
	if err := identity.Init(staging); err != nil {
		return err
	}
	return os.Rename(staging, dir)
}
