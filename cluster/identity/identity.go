// Package identity issues and reads a cluster's keys.
//
// Every identity is a certificate from the cluster's own CA that carries a name
// and a role. Peers are verified by role and never by address, so machines may
// move. A key file is a PEM bundle that curl --cert accepts. Only a
// jobtracker's holds the CA's private key, and only daemons' hold the gossip
// secret.
package identity

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"time"
)

// A Role says what the holder of a key may do.
type Role string

// The roles. Init issues keys for the first three, and a jobtracker for the last three.
const (
	Jobtracker  Role = "jobtracker"
	Tasktracker Role = "tasktracker"
	Admin       Role = "admin"
	User        Role = "user"
	Viewer      Role = "viewer"
)

// IsDaemon reports whether the role belongs to one of Drover's own processes.
func (r Role) IsDaemon() bool { return r == Jobtracker || r == Tasktracker }

// ServerName is the name for which a daemon's certificate is valid.
func (r Role) ServerName() string { return string(r) + ".drover" }

// AnyDaemon is a server name for which every daemon's certificate is valid.
const AnyDaemon = "daemon.drover"

// An Identity is who holds a key.
type Identity struct {
	Name string
	Role Role
	// Fingerprint is the SHA-256 of the public key, as raw bytes.
	Fingerprint string
	Expires     time.Time
}

// IsFounding reports whether the key is one that Init or Renew wrote. Those are
// named for their roles, and no other may be.
func (id Identity) IsFounding() bool {
	return id.Name == string(id.Role) && (id.Role.IsDaemon() || id.Role == Admin)
}

func identityIn(c *x509.Certificate) Identity {
	if len(c.Subject.OrganizationalUnit) != 1 {
		return Identity{}
	}
	return Identity{Name: c.Subject.CommonName, Role: Role(c.Subject.OrganizationalUnit[0]), Fingerprint: fingerprint(c), Expires: c.NotAfter}
}

func fingerprint(c *x509.Certificate) string {
	sum := sha256.Sum256(c.RawSubjectPublicKeyInfo)
	return string(sum[:])
}

// OfPeer returns who is at the other end of a connection. An unverified peer
// has no role.
func OfPeer(conn *tls.ConnectionState) Identity {
	if conn == nil || len(conn.VerifiedChains) == 0 {
		return Identity{}
	}
	return identityIn(conn.VerifiedChains[0][0])
}
