package model

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

func TestFormatOf(t *testing.T) {
	later := new(Controls)
	later.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 301, protowire.VarintType), 1))
	for name, c := range map[string]struct {
		message proto.Message
		want    uint32
	}{
		"nothing":                   {new(Command), 1},
		"a request id":              {&Command{Request: 1}, 1},
		"a negative enum value":     {&Controls{Priority: new(Priority_LOW)}, 1},
		"a new command":             {&Command{Kind: &Command_RaiseFormat{RaiseFormat: new(RaiseFormat)}}, 2},
		"a new field in a list":     {&Entry{Commands: []*Command{{}, {Kind: &Command_Restore{Restore: &Restore{Key: []byte("k")}}}}}, 2},
		"a new enum value":          {&Announce{Kind: Notice_FORMAT_RAISED}, 2},
		"an unknown field in a map": {&Orders{Specs: map[uint64]*JobSpec{1: {Controls: later}}}, 3},
	} {
		if got := FormatOf(c.message); got != c.want {
			t.Errorf("%s needs format %d, not %d", name, c.want, got)
		}
	}
}

// A field that is added under a released format's number would reach replicas that do not
// know it, and they would diverge.
func TestReleasedFormatsGainNothing(t *testing.T) {
	released := map[int32]string{1: "378 numbers, 713b0c44f4d2e87d"}

	numbered := map[int32][]string{} // by format
	note := func(d protoreflect.Descriptor, number int32) {
		format := max(FirstFormat, number/numbersPerFormat)
		numbered[format] = append(numbered[format], fmt.Sprint(d.Parent().FullName(), "=", number))
	}
	noteEnums := func(enums protoreflect.EnumDescriptors) {
		for i := range enums.Len() {
			for values, j := enums.Get(i).Values(), 0; j < values.Len(); j++ {
				// Even a new enum must begin with 0, so that value goes with the one after it.
				if j > 0 || values.Get(1).Number() < 2*numbersPerFormat {
					note(values.Get(j), int32(values.Get(j).Number()))
				}
			}
		}
	}
	protoregistry.GlobalFiles.RangeFilesByPackage("drover.model", func(file protoreflect.FileDescriptor) bool {
		noteEnums(file.Enums())
		for i := range file.Messages().Len() {
			message := file.Messages().Get(i)
			noteEnums(message.Enums())
			for j := range message.Fields().Len() {
				note(message.Fields().Get(j), int32(message.Fields().Get(j).Number()))
			}
		}
		return true
	})
	for format, names := range numbered {
		slices.Sort(names)
		got := fmt.Sprintf("%d numbers, %x", len(names), xxhash.Sum64String(strings.Join(names, " ")))
		if want, ok := released[format]; format > Format || ok && got != want {
			t.Errorf("format %d has changed to %q; number new fields and enum values from %d, in new messages too", format, got, Format*numbersPerFormat)
		}
	}
}
