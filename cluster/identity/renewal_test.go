package identity

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestExpiredKeysAreNamedAndCanBeRenewed(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) { // whose clock starts in 2000
		if err := Init(dir); err != nil {
			t.Fatal(err)
		}
	})
	if _, err := Load(filepath.Join(dir, Admin.File())); err == nil || !strings.Contains(err.Error(), "--renew") {
		t.Fatalf("an expired key gave %v", err)
	}
	if err := Renew(dir); err != nil {
		t.Fatal(err)
	}
	if left := time.Until(load(t, dir, Admin).Expires()); left < lifetime-time.Hour {
		t.Errorf("the renewed key has %s left", left)
	}
}

func TestOldAndRenewedKeysWorkTogether(t *testing.T) {
	dir := newKeys(t)
	old := load(t, dir, Jobtracker)
	if err := Renew(dir); err != nil {
		t.Fatal(err)
	}
	renewed := load(t, dir, Jobtracker)
	if old.Identity() == renewed.Identity() || !bytes.Equal(old.Authority(), renewed.Authority()) || !bytes.Equal(old.GossipSecret(), renewed.GossipSecret()) {
		t.Error("the key is not new, or not of the same cluster")
	}
	for server, client := range map[*Key]*Key{old: renewed, renewed: old} {
		if who, err := handshake(t, server.ServerTLS(), client.ClientTLS(AnyDaemon)); err != nil || who != client.Identity() {
			t.Errorf("the client was seen as %v: %v", who, err)
		}
	}
}

func TestOnlyAJobtrackerCertifiesAndOnlyPeople(t *testing.T) {
	dir := newKeys(t)
	jobtracker := load(t, dir, Jobtracker)
	application, err := Apply()
	if err != nil {
		t.Fatal(err)
	}
	for name, role := range map[string]Role{"ann": Jobtracker, "bob": "root", "Admin": Admin, "tasktracker": User, "a b": User, "": Viewer} {
		if _, _, err := jobtracker.Certify(name, role, application.PublicKey); err == nil {
			t.Errorf("%q was certified as %s", name, role)
		}
	}
	if _, _, err := load(t, dir, Tasktracker).Certify("ann", User, application.PublicKey); err == nil {
		t.Error("a tracker certified a user")
	}

	certificates, _, err := jobtracker.Certify("ann", Admin, application.PublicKey)
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, User.File()), application.KeyFile(certificates), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	who, err := handshake(t, jobtracker.ServerTLS(), load(t, dir, User).ClientTLS(AnyDaemon))
	if err != nil || who.Name != "ann" || who.Role != Admin || who.IsFounding() {
		t.Errorf("ann was seen as %v: %v", who, err)
	}
}
