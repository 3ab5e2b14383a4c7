package transport

import (
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/drover/drover/cluster/identity"
)

func TestProtocolsAreOpenByRole(t *testing.T) {
	dir := t.TempDir()
	if err := identity.Init(dir); err != nil {
		t.Fatal(err)
	}
	key := func(role identity.Role) *identity.Key {
		key, err := identity.Load(filepath.Join(dir, role.File()))
		if err != nil {
			t.Fatal(err)
		}
		return key
	}
	port, err := Listen("127.0.0.1:0", key(identity.Jobtracker), hclog.NewNullLogger())
	if err != nil {
		t.Fatal(err)
	}
	defer port.Close()
	for _, protocol := range []Protocol{Peer, Gossip, HTTP} {
		go func() {
			for conn, err := port.Listener(protocol).Accept(); err == nil; conn, err = port.Listener(protocol).Accept() {
				_, _ = io.WriteString(conn, string(protocol))
				conn.Close()
			}
		}()
	}

	for role, open := range map[identity.Role]map[Protocol]bool{
		identity.Jobtracker:  {Peer: true, Gossip: true, HTTP: true},
		identity.Tasktracker: {Peer: false, Gossip: true, HTTP: true},
		identity.Admin:       {Peer: false, Gossip: false, HTTP: true},
	} {
		for protocol, want := range open {
			conn, err := Dial(t.Context(), key(role), port.Addr().String(), protocol)
			if err != nil {
				t.Fatal(err)
			}
			said, _ := io.ReadAll(conn)
			if conn.Close(); want && string(said) != string(protocol) || !want && len(said) > 0 {
				t.Errorf("a %s asking for %s reached %q", role, protocol, said)
			}
		}
	}

	if _, err := Listen(port.Addr().String(), key(identity.Jobtracker), hclog.NewNullLogger()); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("a second Listen gave %v", err)
	}
}

func TestCheckAddress(t *testing.T) {
	for addr, ok := range map[string]bool{
		"a.example:1": true, "[::1]:7420": true, "a": false, ":1": false, "a:0": false, "a:70000": false, "https://a:1": false, "u@a:1": false,
	} {
		if err := CheckAddress(addr); (err == nil) != ok {
			t.Errorf("%q: %v", addr, err)
		}
	}
}
