package model

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// A format is a version of all that a cluster stores: log entries, snapshots, history
// records and backups. A cluster writes its active format, which is the newest that all
// of its jobtrackers support.
const (
	// FirstFormat is that of the first release. Every cluster's log begins in it.
	FirstFormat = 1
	// Format is the newest that this build supports.
	Format = 2
)

// numbersPerFormat ties protobuf numbers to formats. A field or an enum value that format 2
// adds has a number from 200 to 299, one that format 3 adds from 300 to 399, and so on.
// A message therefore shows which format it needs, even to a build that is too old for it.
const numbersPerFormat = 100

// FormatOf returns the oldest format that can hold all that is set in a message.
func FormatOf(m proto.Message) uint32 {
	return max(FirstFormat, uint32(highestNumber(m.ProtoReflect())/numbersPerFormat))
}

// highestNumber returns the highest number of any field or enum value that is set in m,
// or in a message within it.
func highestNumber(m protoreflect.Message) (highest int32) {
	visit := func(field protoreflect.FieldDescriptor, value protoreflect.Value) {
		switch field.Kind() {
		case protoreflect.MessageKind:
			highest = max(highest, highestNumber(value.Message()))
		case protoreflect.EnumKind:
			highest = max(highest, int32(value.Enum()))
		}
	}
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		highest = max(highest, int32(field.Number()))
		switch {
		case field.IsMap():
			value.Map().Range(func(_ protoreflect.MapKey, value protoreflect.Value) bool {
				visit(field.MapValue(), value)
				return true
			})
		case field.IsList():
			for i := range value.List().Len() {
				visit(field, value.List().Get(i))
			}
		default:
			visit(field, value)
		}
		return true
	})
	for unknown := m.GetUnknown(); len(unknown) > 0; {
		number, _, size := protowire.ConsumeField(unknown)
		if size < 0 {
			break // the decoder lets no such bytes through
		}
		highest, unknown = max(highest, int32(number)), unknown[size:]
	}
	return highest
}

// NewestFormat is the newest format that the tracker supports. It runs only the jobs
// whose specs need no newer one.
func (t *Tracker) NewestFormat() uint32 { return max(FirstFormat, t.GetFormat()) }
