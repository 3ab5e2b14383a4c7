package executor

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/mapreduce/worker"
)

// maxNewsBytes is ample for the most counters that a task may have, all in escapes.
const maxNewsBytes = 2 << 20

// A listener reads a worker's stdout, and passes on only what a heartbeat can hold.
type listener struct {
	heard func(worker.News)
	last  worker.News
	line  []byte
}

func (l *listener) Stdout(data []byte) {
	for piece := range bytes.Lines(data) {
		if len(l.line) < maxNewsBytes {
			l.line = append(l.line, piece...)
		}
		if bytes.HasSuffix(piece, []byte("\n")) {
			l.read(l.line)
			l.line = l.line[:0]
		}
	}
}

func (*listener) Stderr([]byte) {}
func (*listener) Files([]byte)  {}

func (l *listener) read(line []byte) {
	var news worker.News
	if json.Unmarshal(line, &news) != nil || slices.Contains(news.Counters, nil) || model.CheckCounters(news.Counters) != nil {
		return
	}
	news.Done, news.Status = min(max(news.Done, 0), 1), shorten(news.Status, model.MaxStatusBytes)
	l.last = news
	l.heard(news)
}

// Progress returns how far a running attempt has come, or nil if it does not tell.
func (e *Executor) Progress(id model.AttemptID) *model.Progress {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.progress[id]
}

// setProgress takes nil for an attempt that has ended.
func (e *Executor) setProgress(id model.AttemptID, progress *model.Progress) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if progress == nil {
		delete(e.progress, id)
	} else {
		progress.Attempt = id.Ref()
		e.progress[id] = progress
	}
}
