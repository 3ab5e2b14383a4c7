package storage

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// A protoMessage is an encoded protocol buffer, whose fields go by the numbers in Hadoop's .proto
// files. The library does not export its generated types.
type protoMessage []byte

// values returns the encoded values of a field.
func (m protoMessage) values(field protowire.Number) (all [][]byte) {
	for {
		number, _, size := protowire.ConsumeField(m)
		if size < 0 {
			return all
		}
		if number == field {
			all = append(all, m[protowire.SizeTag(number):size])
		}
		m = m[size:]
	}
}

func (m protoMessage) varint(field protowire.Number) (value uint64) {
	for _, encoded := range m.values(field) {
		value, _ = protowire.ConsumeVarint(encoded)
	}
	return value
}

func (m protoMessage) bytes(field protowire.Number) (value protoMessage) {
	for _, encoded := range m.values(field) {
		value, _ = protowire.ConsumeBytes(encoded)
	}
	return value
}

// with returns a copy of the message with one more value of a field.
func (m protoMessage) with(field protowire.Number, value protoMessage) protoMessage {
	return protowire.AppendBytes(protowire.AppendTag(slices.Clip(m), field, protowire.BytesType), value)
}

// An rpcPacket is the messages of a request to a namenode, or of its response. A request has an RPC
// header, a header that names the method, and the arguments. A response has an RPC header and, if
// the call succeeded, the result.
type rpcPacket []protoMessage

// maxPacketSize is the most that Hadoop's own client accepts.
const maxPacketSize = 128 << 20

var errNotRPC = errors.New("the answer is not in Hadoop's RPC protocol")

func readPacket(r io.Reader) (packet rpcPacket, err error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size == 0 || size > maxPacketSize {
		return nil, errNotRPC
	}
	rest := make([]byte, size)
	if _, err := io.ReadFull(r, rest); err != nil {
		return nil, err
	}
	for len(rest) > 0 {
		message, size := protowire.ConsumeBytes(rest)
		if size < 0 {
			return nil, errNotRPC
		}
		packet, rest = append(packet, message), rest[size:]
	}
	return packet, nil
}

func (p rpcPacket) encode() []byte {
	const sizeBytes = 4
	encoded := make([]byte, sizeBytes)
	for _, message := range p {
		encoded = protowire.AppendBytes(encoded, message)
	}
	binary.BigEndian.PutUint32(encoded, uint32(len(encoded)-sizeBytes))
	return encoded
}

// method returns the name of the method that a request calls.
func (p rpcPacket) method() string { return string(p[1].bytes(1)) }

// exception returns the Java class of a response's exception, or "" if the call succeeded.
func (p rpcPacket) exception() string { return string(p[0].bytes(4)) }

// body returns the arguments of a request, or the result of a call that succeeded.
func (p rpcPacket) body() protoMessage { return p[len(p)-1] }
