package client_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/drover/drover/node/client"
	"github.com/drover/drover/node/jobspec"
)

func TestInvalidUTF8IsRefusedUnsent(t *testing.T) {
	const bad = "caf\xe9"
	c, ctx := new(jobtracker).dial(t, client.Config{}), t.Context()
	named := jobspec.New("true")
	named.Spec.Name = bad
	errorOf := func(_ any, err error) error { return err }

	for name, err := range map[string]error{
		"a key":       errorOf(c.Submit(ctx, jobspec.New("true"), bad)),
		"in the spec": errorOf(c.Submit(ctx, named, "")),
		"in a call":   errorOf(c.Transfer(ctx, bad)),
		"in a wait":   errorOf(c.Wait(ctx, bad, nil)),
	} {
		if !errors.Is(err, client.ErrRefused) || !strings.Contains(err.Error(), "UTF-8") {
			t.Errorf("%s: got error %v", name, err)
		}
	}
}
