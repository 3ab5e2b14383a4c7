package apiserver

import (
	"context"
	"net/http"
	"net/url"
	"path"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/node/api"
)

// callerHeader names the original caller of a forwarded call. Only a jobtracker
// is believed.
const callerHeader = "Drover-Caller"

// roles says who may use each service.
var roles = map[string]identity.Role{
	"/drover.v1.Jobs":    identity.Admin,
	"/drover.v1.Cluster": identity.Admin,
	"/drover.v1.Work":    identity.Tasktracker,
	"/drover.v1.Replica": identity.Jobtracker,
}

// A caller is who made a call, at first hand or through a follower.
type caller struct {
	identity.Identity
	forwarded bool
}

type callerKey struct{}

func callerIn(ctx context.Context) caller {
	c, _ := ctx.Value(callerKey{}).(caller)
	return c
}

func callerOf(r *http.Request) caller {
	peer, claim := identity.OfPeer(r.TLS), r.Header.Get(callerHeader)
	if peer.Role != identity.Jobtracker || claim == "" {
		return caller{Identity: peer}
	}
	fields, _ := url.ParseQuery(claim) // what does not parse has no role
	return caller{identity.Identity{Name: fields.Get("name"), Role: identity.Role(fields.Get("role"))}, true}
}

func (c caller) header() string {
	return url.Values{"name": {c.Name}, "role": {string(c.Role)}}.Encode()
}

func authorise(who identity.Identity, procedure string) error {
	needed, known := roles[path.Dir(procedure)]
	if known && who.Role == needed || procedure == api.ClusterLeaderProcedure && who.Role.IsDaemon() {
		return nil
	}
	return connect.Errorf(connect.CodePermissionDenied, "a key of role %q may not call %s; use %s", who.Role, path.Base(procedure), needed.File())
}
