package identity

import (
	"bytes"
	"crypto/tls"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func newKeys(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "keys")
	if err := Init(dir); err != nil {
		t.Fatal(err)
	}
	return dir
}

func read(t *testing.T, dir, name string) []byte {
	data, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func load(t *testing.T, dir string, role Role) *Key {
	key, err := Load(filepath.Join(dir, role.File()))
	if err != nil {
		t.Fatal(err)
	}
	return key
}

func TestEachKeyHoldsOnlyItsOwnSecrets(t *testing.T) {
	dir := newKeys(t)
	for _, role := range []Role{Jobtracker, Tasktracker, Admin} {
		key, bundle := load(t, dir, role), read(t, dir, role.File())
		if key.Identity().Role != role || (key.GossipSecret() != nil) != role.IsDaemon() ||
			bytes.Contains(bundle, []byte(gossipBlock)) != role.IsDaemon() || bytes.Contains(bundle, []byte(signerBlock)) != (role == Jobtracker) {
			t.Errorf("%s has the wrong role or secrets", role.File())
		}
		if info, err := os.Stat(filepath.Join(dir, role.File())); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s is open to others", role.File())
		}
	}
}

func TestInitOverwritesNothing(t *testing.T) {
	dir := newKeys(t)
	before := read(t, dir, Admin.File())
	if err := Init(dir); err == nil || !bytes.Equal(before, read(t, dir, Admin.File())) {
		t.Errorf("a second Init gave %v", err)
	}
}

func TestKeyFilesAsPeopleSaveThem(t *testing.T) {
	dir := newKeys(t)
	clean := string(read(t, dir, Tasktracker.File()))
	for name, c := range map[string]struct{ text, wantErr string }{
		"windows":   {"\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), ""},
		"a title":   {"our tracker key\n\n" + strings.TrimSpace(clean), ""},
		"empty":     {"", "not a usable key"},
		"the CA":    {string(read(t, dir, caFile)), "not a usable key"},
		"cut short": {clean[:len(clean)-30], "gossip secret"},
	} {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(c.text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path); (err == nil) != (c.wantErr == "") || err != nil && !strings.Contains(err.Error(), c.wantErr) {
			t.Errorf("%s: got %v, want %q", name, err, c.wantErr)
		}
	}
}

// handshake returns whom the server saw, and the client's error.
func handshake(t *testing.T, server, client *tls.Config) (Identity, error) {
	listener, err := tls.Listen("tcp", "127.0.0.1:0", server)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	seen := make(chan Identity)
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			close(seen)
			return
		}
		defer conn.Close()
		_ = conn.(*tls.Conn).Handshake() // a failure leaves no identity
		seen <- OfPeer(new(conn.(*tls.Conn).ConnectionState()))
	}()
	conn, err := tls.DialWithDialer(&net.Dialer{}, "tcp", listener.Addr().String(), client)
	if err == nil {
		defer conn.Close()
	}
	return <-seen, err
}

func TestPeersAreVerifiedByRole(t *testing.T) {
	ours, theirs := newKeys(t), newKeys(t)
	server, admin := load(t, ours, Jobtracker).ServerTLS(), load(t, ours, Admin).ClientTLS(Jobtracker.ServerName())

	admin.Time = func() time.Time { return time.Now().Add(-time.Hour) } // a slow clock
	if who, err := handshake(t, server, admin); err != nil || who.Role != Admin {
		t.Errorf("an admin was seen as %v: %v", who, err)
	}
	if _, err := handshake(t, load(t, ours, Tasktracker).ServerTLS(), admin); err == nil || IsForeign(err) {
		t.Errorf("a tracker passing for a jobtracker gave %v", err)
	}
	stranger := load(t, theirs, Admin).ClientTLS(AnyDaemon)
	if _, err := handshake(t, server, stranger); !IsForeign(err) {
		t.Errorf("a foreign server gave %v", err)
	}
	stranger.RootCAs = admin.RootCAs
	if who, _ := handshake(t, server, stranger); who != (Identity{}) {
		t.Errorf("a foreign client was seen as %v", who)
	}
}
