package cluster

import (
	"context"
	"net"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"
)

// A nameServer answers for every name with one address, or with none.
type nameServer struct {
	answer  atomic.Pointer[net.IP]
	queries atomic.Int32
}

func (s *nameServer) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	reply, question := new(dns.Msg).SetReply(query), query.Question[0]
	if ip := s.answer.Load(); ip == nil {
		reply.Rcode = dns.RcodeNameError
	} else if question.Qtype == dns.TypeA {
		reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: *ip}}
	}
	reply.Authoritative = true
	_ = w.WriteMsg(reply) // the node asks again
	s.queries.Add(1)
}

// serveNames has this process ask nobody else, until the test ends.
func serveNames(t *testing.T) *nameServer {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s, usual := new(nameServer), net.DefaultResolver
	go func() { _ = dns.ActivateAndServe(nil, conn, s) }()
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("udp", conn.LocalAddr().String())
	}}
	t.Cleanup(func() {
		net.DefaultResolver = usual
		conn.Close()
	})
	return s
}

func TestNameThatComesToResolveIsJoinedWithoutARestart(t *testing.T) {
	names, key := serveNames(t), newKey(t)
	c := form(t, key, "a")
	late := newTestNode(t, key, "b", 3)
	late.joinNames = []string{"a.drover.test.:" + strconv.Itoa(c[0].port.Addr().Port)}
	late.start()

	for _, next := range []net.IP{net.IPv4(127, 0, 0, 2), net.IPv4(127, 0, 0, 1)} {
		enough := names.queries.Load() + 6
		eventually(t, "it to try the name", func() bool { return names.queries.Load() >= enough })
		if late.ID() != "" {
			t.Fatal("it has joined a cluster that it could not find")
		}
		names.answer.Store(&next)
	}
	append(c, late).healthy()
}
