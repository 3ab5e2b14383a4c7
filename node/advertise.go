package node

import (
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/drover/drover/cluster/transport"
)

// checkAdvertise checks the form of Advertise, if it is given.
func (c *Config) checkAdvertise() error {
	if c.Advertise == "" {
		return nil
	}
	addr := withDefaultPort(c.Advertise, 1)
	if host, _, _ := net.SplitHostPort(addr); net.ParseIP(host).IsUnspecified() {
		return fmt.Errorf("--advertise: nobody can reach %s; give an address of this machine", host)
	}
	if transport.CheckAddress(addr) != nil {
		return fmt.Errorf("--advertise %q is not an address: give HOST or HOST:PORT, such as 10.0.0.1", c.Advertise)
	}
	return nil
}

// withDefaultPort makes a HOST:PORT of a HOST or a HOST:PORT.
func withDefaultPort(addr string, port int) string {
	if _, _, err := net.SplitHostPort(addr); err == nil {
		return addr
	}
	return net.JoinHostPort(addr, strconv.Itoa(port))
}

// advertised returns the address at which others reach a bound port. A daemon keeps
// that address for as long as it runs, so while the network is not up, this fails
// rather than guess.
func (c *Config) advertised(bound *net.TCPAddr) (string, error) {
	if c.Advertise != "" {
		return withDefaultPort(c.Advertise, bound.Port), nil
	}
	ip := bound.IP
	if ip.IsUnspecified() {
		var err error
		if ip, err = outwardIP(c.Join); err != nil {
			return "", fmt.Errorf("cannot tell at which address others reach this machine: %w; start again when the network is up, or give --advertise (127.0.0.1 for a cluster on this machine alone)", err)
		}
	}
	return withDefaultPort(ip.String(), bound.Port), nil
}

// checkResolves fails if the host in an advertised address has no IP address. Gossip
// would find that out too, but only after Raft had begun to take part in the cluster.
func checkResolves(addr string) error {
	if _, err := net.ResolveUDPAddr("udp", addr); err != nil {
		return fmt.Errorf("cannot advertise %s: %w; give --advertise an address of this machine", addr, err)
	}
	return nil
}

// outwardIP returns the local address from which this machine reaches its peers. It returns a
// loopback address only if every peer is given as localhost or a loopback IP: a peer's host
// name does not count, since many hosts resolve their own name to loopback. If no peer is on
// another machine, it returns any address but loopback.
func outwardIP(peers []string) (net.IP, error) {
	var unreachable error
	onLoopback := 0
	for _, peer := range peers {
		// Connecting a UDP socket picks a route, and sends nothing.
		conn, err := net.Dial("udp", peer)
		if err != nil {
			unreachable = fmt.Errorf("--join %s: %w", peer, err)
			continue
		}
		ip := conn.LocalAddr().(*net.UDPAddr).IP
		conn.Close()
		if !ip.IsLoopback() {
			return ip, nil
		}
		if host, _, _ := net.SplitHostPort(peer); host == "localhost" || net.ParseIP(host) != nil {
			onLoopback++
		}
		if onLoopback == len(peers) {
			return ip, nil
		}
	}
	if unreachable != nil {
		return nil, unreachable
	}

	addrs, err := net.InterfaceAddrs()
	if err != nil {
		return nil, err
	}
	for _, addr := range addrs {
		if network, ok := addr.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			return network.IP, nil
		}
	}
	return nil, errors.New("it has no address but loopback")
}
