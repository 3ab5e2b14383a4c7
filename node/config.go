package node

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-hclog"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/cluster/transport"
	"github.com/drover/drover/fsm/model"
)

// Config is what both kinds of daemon take.
type Config struct {
	// Name defaults to the host's name.
	Name    string
	DataDir string
	// Listen is a HOST:PORT for TCP and UDP. Port 0 picks a free one.
	Listen string
	// Advertise is the HOST or HOST:PORT at which others reach Listen. It defaults
	// to Listen or, if that means all interfaces, to the one that leads to Join.
	Advertise string
	// Join lists jobtrackers' addresses.
	Join []string
	Key  *identity.Key
	// Metrics is where to serve /metrics, /healthz and /readyz, if anywhere.
	Metrics string
	Version string
	// Log may be nil.
	Log hclog.Logger
}

// complete fills in the defaults, and checks the rest. It uses neither the network nor the
// disk, so trying again cannot cure its errors.
func (c *Config) complete(role identity.Role) (err error) {
	if c.Log == nil {
		c.Log = hclog.NewNullLogger()
	}
	if c.Name == "" {
		if c.Name, err = os.Hostname(); err != nil {
			return fmt.Errorf("cannot tell this host's name: %w; give --name", err)
		}
	}
	if err := model.CheckName("--name", c.Name); err != nil {
		return err
	}
	if c.Key == nil {
		return fmt.Errorf("a %s needs a key; give --key the %s that `drover init` wrote", role, role.File())
	} else if has := c.Key.Identity().Role; has != role {
		return fmt.Errorf("the key has role %q, and cannot start a %s; give --key the %s that `drover init` wrote", has, role, role.File())
	}
	for _, addr := range c.Join {
		if err := transport.CheckAddress(addr); err != nil {
			return fmt.Errorf("--join: %w", err)
		}
	}
	if err := cmp.Or(checkListenAddress("--listen", c.Listen), checkListenAddress("--metrics", c.Metrics), c.checkAdvertise()); err != nil {
		return err
	}
	if c.DataDir == "" {
		return errors.New("no data directory was given; give --data DIR")
	}
	c.DataDir, err = filepath.Abs(c.DataDir)
	return err
}

// checkListenAddress checks the form of a flag's HOST:PORT, if one is given.
func checkListenAddress(flag, addr string) error {
	_, port, err := net.SplitHostPort(addr)
	if err == nil {
		_, err = net.LookupPort("tcp", port)
	}
	if addr != "" && (err != nil || port == "") {
		return fmt.Errorf("%s %q is not an address: give HOST:PORT, such as 127.0.0.1:9100", flag, addr)
	}
	return nil
}
