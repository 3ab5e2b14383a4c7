package cluster

import (
	"slices"

	"github.com/hashicorp/go-hclog"
)

// routineErrors are what Raft says several times a second while a peer is down.
// The link says it once.
var routineErrors = []string{
	"failed to heartbeat to",
	"failed to appendEntries to",
	"failed to make requestVote RPC",
	"failed to decode incoming command",
	"failed to flush response",
	"failed to accept connection",
}

// A quietLogger leaves Raft's running commentary to the debug level.
type quietLogger struct{ hclog.Logger }

func raftLogger(log hclog.Logger) hclog.Logger { return quietLogger{log.Named("raft")} }

func (l quietLogger) Info(msg string, args ...any) { l.Debug(msg, args...) }
func (l quietLogger) Warn(msg string, args ...any) { l.Debug(msg, args...) }

func (l quietLogger) Error(msg string, args ...any) {
	if slices.Contains(routineErrors, msg) {
		l.Debug(msg, args...)
	} else {
		l.Logger.Error(msg, args...)
	}
}

func (l quietLogger) With(args ...any) hclog.Logger { return quietLogger{l.Logger.With(args...)} }
