package slurm

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/node/jobspec"
	"github.com/drover/drover/test/harness"
)

// startDrover starts the site that oracle.conf describes.
func startDrover(t *testing.T) site {
	c := harness.New(t, harness.Config{Jobtrackers: 1, Trackers: 3})
	for name, flags := range map[string]string{
		"t1": "--slots 64 --memory 64GiB",
		"t2": "--slots 8 --memory 8GiB --label partition=big --label fast=true --gpus 0,1",
		"t3": "--slots 8 --memory 8GiB --label partition=big --label slow=true",
	} {
		n := c.Node(name)
		n.Flags = append(n.Flags, strings.Fields("--host "+name+" "+flags)...)
	}
	c.StartAll()
	useUpShortIDs(t, c)

	s := newSite(t, c.Dir)
	links := filepath.Join(c.Dir, "links")
	c.Run("slurm", "install", links)
	harness.Must(t, os.Symlink(c.CLI, filepath.Join(s.path, "drover")))
	s.path += ":" + links
	s.env = []string{
		"DROVER_ADDR=" + strings.Join(c.Addrs(), ","), "DROVER_KEY=" + c.AddUser("ann", identity.User),
		"ADMIN_KEY=" + c.KeyFile(identity.Admin), "OUTAGE=DROVER_ADDR=" + harness.ReserveAddr(t),
	}
	return s
}

// useUpShortIDs runs a hundred jobs, since the recordings know an id by its three digits.
func useUpShortIDs(t *testing.T, c *harness.Cluster) {
	admin := c.Client()
	var submits errgroup.Group
	for range 100 {
		submits.Go(func() error {
			_, err := admin.Submit(t.Context(), jobspec.New("true"), "")
			return err
		})
	}
	harness.Must(t, submits.Wait())
}
