package ui

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/client"
)

const (
	// tailBytes is how much of a log's end a page shows.
	tailBytes = 64 << 10
	// logTimeout keeps a silent tracker from holding up the rest of the page.
	logTimeout = 2 * time.Second
)

// A logID names one stream of one attempt.
type logID struct {
	job     string
	task    uint64
	attempt uint32
	stream  model.Stream
}

// A logTail is the end of one stream of an attempt.
type logTail struct {
	Name, URL string
	Lines     []screen.Line
	// Cut means that more came before.
	Cut bool
	// Note says why the text is missing, or not the last that was written.
	Note string
}

func (b *taskBody) output(stream model.Stream) client.Output {
	return client.Output{Job: b.Job.Id, Task: b.Number, Attempt: b.Shown, Stream: stream}
}

func (s *Server) readLogs(ctx context.Context, b *taskBody) []logTail {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	streams := []model.Stream{model.Stream_STDERR, model.Stream_STDOUT}
	if b.Job.Maps != nil { // a MapReduce task's stdout is its data, not a log
		streams = streams[:1]
	}
	logs := make([]logTail, len(streams))
	var reads sync.WaitGroup
	for i, stream := range streams {
		reads.Go(func() { logs[i] = s.readLog(ctx, b, stream) })
	}
	reads.Wait()
	return logs
}

func (s *Server) readLog(ctx context.Context, b *taskBody, stream model.Stream) logTail {
	log := logTail{Name: present.Lower(stream), URL: fmt.Sprintf("%s/%s?attempt=%d", taskURL(b.Job.Id, b.Name), present.Lower(stream), b.Shown.Number)}
	result := b.Shown.Result
	_, size := result.Tail(stream)

	// The size of a running attempt's log is unknown, so we start from the size that we saw
	// last time.
	id := logID{b.Job.Id, b.Number, b.Shown.Number, stream}
	size = max(size, s.logEnds.get(id))
	output := b.output(stream)
	output.From = size - min(size, tailBytes)
	var read tail
	err := s.client.ReadOutput(ctx, &read, output)
	end, reached := read.last, output.From+read.written
	if len(end) > 0 {
		s.logEnds.put(id, reached)
	} else if err != nil && stream == model.Stream_STDERR {
		end = result.GetStderrTail()
	}
	switch {
	case errors.Is(err, client.ErrNoAnswer):
		log.Note = fmt.Sprintf("Tracker %s is slow to give this, so there may be more.", b.Shown.Tracker)
	case err != nil:
		log.Note = err.Error()
	}

	if log.Cut = len(end) > 0 && reached > uint64(len(end)); log.Cut {
		if i := bytes.IndexAny(end, "\r\n"); i < len(end)/2 { // start with a whole line
			end = end[i+1:]
		}
	}
	log.Lines = screen.Replay(string(end))
	for _, line := range log.Lines {
		for i := range line {
			line[i].Text = escapeInvisible(line[i].Text) // a template would replace a NUL
		}
	}
	return log
}

// A tail keeps the last tailBytes that are written to it.
type tail struct {
	last    []byte
	written uint64
}

func (t *tail) Write(p []byte) (int, error) {
	t.last = append(t.last, p[max(0, len(p)-tailBytes):]...)
	t.last, t.written = t.last[max(0, len(t.last)-tailBytes):], t.written+uint64(len(p))
	return len(p), nil
}

// wholeLog serves a stream byte for byte, as a file to save.
func (s *Server) wholeLog(w http.ResponseWriter, r *http.Request) {
	stream, known := map[string]model.Stream{"stdout": model.Stream_STDOUT, "stderr": model.Stream_STDERR}[r.PathValue("stream")]
	b, err := s.findAttempt(r.Context(), r)
	if err == nil && (!known || b.Shown == nil) {
		err = notFound("task %s has no %.40q; an attempt has a stdout and a stderr", b.Name, r.PathValue("stream"))
	}
	if err == nil {
		err = s.requireOwner(b.Job, "read its output and logs")
	}
	if err == nil {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="%s-%s-%d.%s"`, b.Job.Id, b.Name, b.Shown.Number, present.Lower(stream)))
		var sent tail
		if err = s.client.ReadOutput(r.Context(), io.MultiWriter(w, &sent), b.output(stream)); err != nil && sent.written > 0 {
			panic(http.ErrAbortHandler) // so that the browser does not save a partial log as a whole one
		}
	}
	if err != nil {
		w.Header().Del("Content-Disposition")
		s.renderError(w, r, err)
	}
}
