package transport

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/cluster/identity"
)

const (
	dialTimeout = 5 * time.Second
	// A ping detects a connection to a machine that has vanished. It is sent only after a silence longer
	// than a heartbeat is held, since more pings would double what an idle tracker costs its leader.
	pingAfter   = 11 * time.Second
	pingTimeout = 5 * time.Second
)

// CheckAddress reports whether addr is a HOST:PORT that can be dialled.
func CheckAddress(addr string) error {
	host, port, err := net.SplitHostPort(addr)
	number, _ := strconv.ParseUint(port, 10, 32)
	if err != nil || host == "" || strings.ContainsAny(host, " /@?#") || number == 0 || number > 65535 {
		return fmt.Errorf("%q is not an address: give HOST:PORT, such as 10.0.0.1:7420", addr)
	}
	return nil
}

// Dial connects to the Peer or Gossip listener of the node at addr.
func Dial(ctx context.Context, key *identity.Key, addr string, protocol Protocol) (net.Conn, error) {
	serverName := identity.AnyDaemon
	if protocol == Peer {
		serverName = identity.Jobtracker.ServerName()
	}
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: dialTimeout}, Config: key.ClientTLS(serverName)}
	dialer.Config.NextProtos = []string{string(protocol)}
	return dialer.DialContext(ctx, "tcp", addr)
}

// NewHTTPTransport returns a transport to daemons of one role, at any address.
func NewHTTPTransport(key *identity.Key, server identity.Role) *http.Transport {
	return &http.Transport{
		DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSClientConfig:     key.ClientTLS(server.ServerName()),
		TLSHandshakeTimeout: dialTimeout,
		ForceAttemptHTTP2:   true,
		DisableCompression:  true,
		IdleConnTimeout:     time.Minute,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingTimeout},
	}
}
