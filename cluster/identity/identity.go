// Package identity issues and reads a cluster's keys.
//
// Every identity is a certificate from the cluster's own CA that carries a name
// and a role. Peers are verified by role and never by address, so machines may
// move. A key file is a PEM bundle that curl --cert accepts. Only a
// jobtracker's holds the CA's private key, and only daemons' hold the gossip
// secret.
package identity

import "crypto/tls"

// A Role says what the holder of a key may do.
type Role string

// The roles that Init issues keys for.
const (
	Jobtracker  Role = "jobtracker"
	Tasktracker Role = "tasktracker"
	Admin       Role = "admin"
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
}

// OfPeer returns who is at the other end of a connection. An unverified peer
// has no role.
func OfPeer(conn *tls.ConnectionState) Identity {
	if conn == nil || len(conn.VerifiedChains) == 0 {
		return Identity{}
	}
	return identityIn(conn.VerifiedChains[0][0])
}
