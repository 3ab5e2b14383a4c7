package failover_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

// TestBadConnectionsCostNothingLasting has each protocol of both daemons' ports sent
// nothing, garbage and too much. The daemons must hang up by themselves, and work on.
func TestBadConnectionsCostNothingLasting(t *testing.T) {
	t.Parallel()
	s := scenario.NewScene(t, harness.Config{Jobtrackers: 1, Trackers: 1})
	s.StartAll()
	garbage := make([]byte, 256<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(garbage)
	submit := "POST /drover.v1.Jobs/Submit HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"

	var callers sync.WaitGroup
	call := func(n *harness.Node, role identity.Role, protocol, says string) {
		conn, err := net.Dial("tcp", n.Addr)
		harness.Must(t, err)
		if protocol != "" {
			key, err := identity.Load(s.KeyFile(role))
			harness.Must(t, err)
			config := key.ClientTLS(identity.AnyDaemon)
			config.NextProtos = []string{protocol}
			secured := tls.Client(conn, config)
			harness.Must(t, secured.Handshake())
			conn = secured
		}
		callers.Go(func() {
			defer conn.Close()
			_ = conn.SetDeadline(time.Now().Add(harness.Patience))
			_, _ = io.WriteString(conn, says) // it may hang up before the end
			if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("%s keeps a %q connection that said %.40q", n.Name, protocol, says)
			}
		})
	}
	for _, n := range s.Nodes() {
		for _, protocol := range []string{"", "drover-peer", "drover-gossip", "h2", "http/1.1"} {
			call(n, identity.Jobtracker, protocol, "")
			call(n, identity.Jobtracker, protocol, string(garbage))
			call(n, identity.Jobtracker, protocol, `{"id": "`+strings.Repeat("x", 2<<20))
		}
		packets, err := net.Dial("udp", n.Addr)
		harness.Must(t, err)
		for size := 1; size < 64<<10; size *= 3 {
			_, err := packets.Write(garbage[size : 2*size])
			harness.Must(t, err)
		}
		packets.Close()
	}
	call(s.Jobtrackers[0], identity.Admin, "http/1.1", fmt.Sprintf(submit, 100)+"{")
	call(s.Jobtrackers[0], identity.Admin, "http/1.1", fmt.Sprintf(submit, 1<<40)+strings.Repeat(" ", 3<<20))

	s.RunToEnd(2)
	callers.Wait()
	s.RunToEnd(2)
	s.ExpectUndisturbed(4)
}
