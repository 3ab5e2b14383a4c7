package harness

import (
	"fmt"
	"math/rand/v2"
	"net"
)

// The kernel hands out no port in this range, so none is taken by an outgoing
// connection while its daemon is down.
const lowestPort, highestPort = 20000, 32000

// ReserveAddr returns a loopback HOST:PORT that is free for TCP and UDP, and that
// no other user of the harness gets until t ends.
func ReserveAddr(t T) string {
	t.Helper()
	var err error
	for range 100 {
		// Listening on an even port is the claim to the odd one after it.
		port := (lowestPort + rand.N(highestPort-lowestPort)) &^ 1
		var claim net.Listener
		if claim, err = net.Listen("tcp", loopback(port)); err != nil {
			continue
		}
		if err = tryToBind(loopback(port + 1)); err == nil {
			t.Cleanup(func() { claim.Close() })
			return loopback(port + 1)
		}
		claim.Close()
	}
	t.Fatalf("found no free port from %d to %d: %v", lowestPort, highestPort, err)
	return ""
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }

func tryToBind(addr string) error {
	tcp, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	defer tcp.Close()
	udp, err := net.ListenPacket("udp", addr)
	if err != nil {
		return err
	}
	return udp.Close()
}
