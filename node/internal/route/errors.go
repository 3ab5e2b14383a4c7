package route

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/cluster/identity"
)

var (
	// ErrNoAnswer means that time ran out. A write may or may not have happened.
	ErrNoAnswer = errors.New("no answer from the cluster")
	// ErrForeignKey means that the jobtrackers' keys and ours have different CAs.
	ErrForeignKey = errors.New("the key is from another cluster")
	// ErrUnknownCall means that the call is newer than a jobtracker's release, which has no route for it.
	ErrUnknownCall = errors.New("a jobtracker runs an older release, which lacks this feature")
)

// fromServer returns err if a jobtracker sent it, and nil if it is an error of the network or of our own.
func fromServer(err error) *connect.Error {
	if e, ok := errors.AsType[*connect.Error](err); ok && e.IsRemote() {
		return e
	}
	return nil
}

// isFinal reports whether a call ended in a way that another try cannot change.
func isFinal(err error) bool {
	if err == nil {
		return true
	}
	e := fromServer(err)
	return e != nil && e.Code() != connect.CodeUnavailable &&
		e.Code() != connect.CodeCanceled && e.Code() != connect.CodeDeadlineExceeded
}

// A failureLog keeps what best explains a call's failed tries.
type failureLog struct {
	said    string // the last reason that a jobtracker gave for not serving us
	foreign string // the address of one with another CA
	network error
	unknown bool // one has no route for the call
}

func (l *failureLog) add(addr string, err error) {
	expiry, expired := identity.ExpiredOn(err)
	switch e := fromServer(err); {
	case e != nil && e.Code() == connect.CodeUnavailable:
		l.said = e.Message()
	case e != nil: // our own deadline, noticed first by the server
	case connect.CodeOf(err) == connect.CodeUnimplemented:
		l.unknown = true
	case expired:
		l.said = fmt.Sprintf("the jobtracker.key at %s expired on %s; run `drover init DIR --renew`, and restart it with the new one", addr, expiry.Format(time.DateOnly))
	case identity.IsForeign(err):
		l.foreign = addr
	default:
		l.network = err
		if op, ok := errors.AsType[*net.OpError](err); ok {
			l.network = op // without the URL around it
		}
	}
}

// hopeless returns an error if the only jobtrackers that answered are of another cluster, or too old for the call.
func (l *failureLog) hopeless() error {
	switch {
	case l.said != "":
		return nil
	case l.unknown:
		return fmt.Errorf("%w; upgrade all jobtrackers, whose versions `drover cluster status` shows", ErrUnknownCall)
	case l.foreign != "":
		return fmt.Errorf("%w than the jobtracker at %s; use a key from the `drover init` that made that jobtracker's", ErrForeignKey, l.foreign)
	default:
		return nil
	}
}

func (l *failureLog) noAnswer(addrs []string, ctxErr error) error {
	const advice = "check that the jobtrackers are running, and can be reached at "
	why := advice + strings.Join(addrs, ", ")
	if l.said != "" {
		why = l.said
	} else if l.network != nil {
		why = l.network.Error() + "; " + why
	}
	return &noAnswerError{why: why, ctxErr: ctxErr}
}

type noAnswerError struct {
	why    string
	ctxErr error
}

func (e *noAnswerError) Error() string   { return ErrNoAnswer.Error() + ": " + e.why }
func (e *noAnswerError) Unwrap() []error { return []error{ErrNoAnswer, e.ctxErr} }
