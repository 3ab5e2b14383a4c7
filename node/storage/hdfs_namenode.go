package storage

import (
	"bytes"
	"context"
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	standbyException             = "org.apache.hadoop.ipc.StandbyException"
	retriableException           = "org.apache.hadoop.ipc.RetriableException"
	safeModeException            = "org.apache.hadoop.hdfs.server.namenode.SafeModeException"
	notReplicatedYetException    = "org.apache.hadoop.hdfs.server.namenode.NotReplicatedYetException"
	alreadyBeingCreatedException = "org.apache.hadoop.hdfs.protocol.AlreadyBeingCreatedException"
)

// preambleSize counts what opens a connection: "hrpc", a version, a service class and a kind of authentication.
const preambleSize = 7

var (
	errStandby  = errors.New("the namenode is on standby")
	errTooEarly = errors.New("the namenode is not ready for the call")
)

// A namenodeConn is the library's socket to a nameservice. It does what Hadoop's own client does and
// the library does not: it repeats a request across a failover, and while the namenode is not ready
// for it, and it keeps new blocks off datanodes that have failed.
//
// Any request is safe to repeat, even if only its response was lost. A namenode recognizes it by its
// client ID and call ID, and a standby learns those from the edit log.
type namenodeConn struct {
	net.Conn // to the current namenode, or nil

	ctx       context.Context // closes the connection when it ends
	addresses []string
	current   uint32 // an index into addresses
	// preferred is where the store's next connection starts, so that only one waits for a frozen namenode.
	preferred *atomic.Uint32
	placement *blockPlacement

	handshake []byte // the library's, to be sent to each namenode
	request   bytes.Buffer
	response  bytes.Reader
}

func (c *namenodeConn) Write(p []byte) (int, error) { return c.request.Write(p) }

// Read sends the request that has been written, and returns its response.
func (c *namenodeConn) Read(p []byte) (int, error) {
	if c.response.Len() > 0 {
		return c.response.Read(p)
	}
	if c.handshake == nil {
		preamble := c.request.Next(preambleSize)
		user, err := readPacket(&c.request)
		if err != nil {
			return 0, err
		}
		c.handshake = slices.Concat(preamble, user.encode())
	}
	request, err := readPacket(&c.request)
	if err != nil {
		return 0, err
	}
	call := c.call
	if request.method() == "addBlock" {
		call = c.addBlock
	}
	response, err := call(request)
	if response == nil {
		return 0, err
	}
	c.response.Reset(response.encode())
	return c.response.Read(p)
}

func (c *namenodeConn) Close() error {
	conn := c.Conn
	if c.Conn = nil; conn == nil {
		return nil
	}
	return conn.Close()
}

func (c *namenodeConn) addBlock(request rpcPacket) (rpcPacket, error) {
	request[len(request)-1] = c.placement.withExclusions(request.body())
	response, err := c.call(request)
	if err == nil && response.exception() == "" {
		c.placement.notePipeline(response.body())
	}
	return response, err
}

// call repeats a request until its outcome is final, for at most stallTimeout. It returns the active
// namenode's last response, if there is one.
func (c *namenodeConn) call(request rpcPacket) (rpcPacket, error) {
	pace := backoff.NewExponentialBackOff()
	pace.InitialInterval, pace.MaxInterval = 2*time.Millisecond, time.Second
	return backoff.Retry(c.ctx, func() (rpcPacket, error) {
		response, err := c.askActive(request)
		switch {
		case errors.Is(err, errStandby) && len(c.addresses) > 1: // a failover may be under way
			return nil, err
		case err != nil:
			return nil, backoff.Permanent(err)
		case isTooEarly(request, response):
			return response, errTooEarly
		}
		return response, nil
	}, backoff.WithBackOff(pace), backoff.WithMaxElapsedTime(stallTimeout))
}

// isTooEarly reports whether the namenode is still starting, or awaits the datanodes' reports of a
// file's blocks.
func isTooEarly(request, response rpcPacket) bool {
	switch method := request.method(); response.exception() {
	case retriableException, notReplicatedYetException:
		return true
	case alreadyBeingCreatedException:
		return method == "recoverLease"
	case "":
		const isClosed = 1
		return (method == "complete" || method == "recoverLease") && response.body().varint(isClosed) == 0
	}
	return false
}

// askActive tries each namenode once, until the active one responds. If none does, it prefers
// errStandby to a network error.
func (c *namenodeConn) askActive(request rpcPacket) (_ rpcPacket, failure error) {
	for range c.addresses {
		hasAnswered := c.Conn != nil
		response, err := c.ask(request)
		if err == nil && response.exception() != standbyException {
			return response, nil
		}
		if err == nil {
			failure = errStandby
		} else if !errors.Is(failure, errStandby) {
			failure = err
		}
		// A caller that gives up on a namenode which has never answered may have met a frozen one.
		if c.ctx.Err() == nil || !hasAnswered {
			c.Close()
			c.current = (c.current + 1) % uint32(len(c.addresses))
			c.preferred.Store(c.current)
		}
		if c.ctx.Err() != nil {
			break
		}
	}
	return nil, failure
}

// ask sends a request to the current namenode.
func (c *namenodeConn) ask(request rpcPacket) (rpcPacket, error) {
	encoded := request.encode()
	if c.Conn == nil {
		conn, err := dial(c.ctx, c.addresses[c.current], stallTimeout)
		if err != nil {
			return nil, err
		}
		c.Conn, encoded = conn, slices.Concat(c.handshake, encoded)
	}
	if _, err := c.Conn.Write(encoded); err != nil {
		return nil, err
	}
	return readPacket(c.Conn)
}
