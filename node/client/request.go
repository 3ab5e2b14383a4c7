package client

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// checkText refuses a request with a string that protobuf cannot carry. Sending
// it would fail in a way that looks like an outage.
func checkText(request protoreflect.Message) (err error) {
	request.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		name := strings.ReplaceAll(string(field.Name()), "_", " ")
		switch {
		case field.IsMap():
			value.Map().Range(func(key protoreflect.MapKey, value protoreflect.Value) bool {
				if err = checkValue(name, field.MapKey().Kind(), key.Value()); err == nil {
					err = checkValue(name, field.MapValue().Kind(), value)
				}
				return err == nil
			})
		case field.IsList():
			for i, list := 0, value.List(); i < list.Len() && err == nil; i++ {
				err = checkValue(name, field.Kind(), list.Get(i))
			}
		default:
			err = checkValue(name, field.Kind(), value)
		}
		return err == nil
	})
	return err
}

func checkValue(name string, kind protoreflect.Kind, value protoreflect.Value) error {
	switch {
	case kind == protoreflect.MessageKind:
		return checkText(value.Message())
	case kind == protoreflect.StringKind && !utf8.ValidString(value.String()):
		return &kindError{ErrRefused, fmt.Sprintf("%.100q (%s) is not valid UTF-8; give it in that encoding", value.String(), name)}
	default:
		return nil
	}
}
