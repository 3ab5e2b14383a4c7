package storage

import (
	"context"
	"fmt"
	"net"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// A blockPlacement keeps a client's new blocks off the datanodes that have failed it. A namenode hands
// out a dead datanode for ten minutes, unless the client excludes it, and the library excludes none.
//
// Only the goroutine that writes a file changes it.
type blockPlacement struct {
	// pipeline is the datanodes that the namenode has chosen for the newest block, in the order in
	// which they pass data on. Like excluded, it holds DatanodeInfoProtos.
	pipeline []protoMessage
	reply    []byte // how the first of them began to answer
	excluded []protoMessage
}

// withExclusions adds to the arguments of addBlock.
func (b *blockPlacement) withExclusions(arguments protoMessage) protoMessage {
	const excludeNodes = 4
	for _, node := range b.excluded {
		arguments = arguments.with(excludeNodes, node)
	}
	return arguments
}

// notePipeline reads the result of addBlock.
func (b *blockPlacement) notePipeline(result protoMessage) {
	const block, locations = 1, 3
	b.pipeline, b.reply = nil, nil
	for _, encoded := range result.bytes(block).values(locations) {
		node, _ := protowire.ConsumeBytes(encoded)
		b.pipeline = append(b.pipeline, node)
	}
}

// dialDatanode connects to a datanode, which in a write is the first of the pipeline.
func (b *blockPlacement) dialDatanode(ctx context.Context, address string) (net.Conn, error) {
	// Each datanode waits five seconds longer than the next. So must the client, or it would blame the
	// first for the silence of another.
	conn, err := dial(ctx, address, stallTimeout+time.Duration(len(b.pipeline))*5*time.Second)
	if err != nil || b.pipeline == nil {
		return conn, err
	}
	return &pipelineConn{conn, &b.reply}, nil
}

// excludeFailed excludes the datanode because of which the pipeline could not be opened, and returns
// its address. That is the one which the first names in its reply, or else the first itself.
func (b *blockPlacement) excludeFailed() string {
	const firstBadLink = 2
	reply, _ := protowire.ConsumeBytes(b.reply)
	named, failed := string(protoMessage(reply).bytes(firstBadLink)), b.pipeline[0]
	for _, node := range b.pipeline {
		if named == transferAddress(node, ipField) || named == transferAddress(node, hostNameField) {
			failed = node
		}
	}
	b.excluded = append(b.excluded, failed)
	return transferAddress(failed, ipField)
}

// Datanodes name each other by either of these fields of a DatanodeIDProto, as they are configured.
const ipField, hostNameField = 1, 2

func transferAddress(node protoMessage, hostField protowire.Number) string {
	const id, transferPort = 1, 4
	return fmt.Sprintf("%s:%d", node.bytes(id).bytes(hostField), node.bytes(id).varint(transferPort))
}

// A pipelineConn keeps the first bytes that it reads, since the library's error does not say which
// datanode has failed.
type pipelineConn struct {
	net.Conn
	reply *[]byte
}

func (c *pipelineConn) Read(p []byte) (int, error) {
	const maxReply = 4 << 10
	n, err := c.Conn.Read(p)
	if len(*c.reply) < maxReply {
		*c.reply = append(*c.reply, p[:n]...)
	}
	return n, err
}
