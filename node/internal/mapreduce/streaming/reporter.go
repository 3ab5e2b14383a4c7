package streaming

import (
	"bytes"
	"io"
	"strconv"
	"unicode/utf8"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/mapreduce/streaming/java"
)

// maxReportBytes is how much of a reporter line is kept.
const maxReportBytes = 64 << 10

// A reporter reads a command's stderr. It takes out the lines that set counters and the
// status, and logs the rest as it comes, without waiting for the end of a line.
type reporter struct {
	prefix string
	log    io.Writer
	meter  *Meter

	held     []byte // the line so far, while it may be a report
	ordinary bool   // the line is known to be none
	afterCR  bool   // a report has just ended in a CR, so an LF is part of it
	logged   []byte
}

func (r *reporter) write(text []byte) (err error) {
	for len(text) > 0 && err == nil {
		end := bytes.IndexAny(text, "\r\n") + 1
		piece := text
		if end > 0 {
			piece = text[:end]
		}
		text = text[len(piece):]
		afterCR := r.afterCR
		if r.afterCR = false; afterCR && piece[0] == '\n' {
			continue
		}

		if r.ordinary {
			r.logged = append(r.logged, piece...)
		} else {
			n := min(len(piece), maxReportBytes-len(r.held))
			r.held = append(r.held, piece[:n]...)
			if shared := min(len(r.held), len(r.prefix)); string(r.held[:shared]) != r.prefix[:shared] {
				r.logged = append(append(r.logged, r.held...), piece[n:]...)
				r.held, r.ordinary = r.held[:0], true
			}
		}
		if end > 0 {
			err = r.endLine()
		}
	}
	r.flush()
	return err
}

// close deals with a last line that has no ending.
func (r *reporter) close() error {
	defer r.flush()
	return r.endLine()
}

func (r *reporter) flush() {
	if len(r.logged) > 0 {
		_, _ = r.log.Write(r.logged) // a task can do without its log
		r.logged = r.logged[:0]
	}
}

func (r *reporter) endLine() error {
	line := r.held
	r.held, r.ordinary = r.held[:0], false
	whole := len(line) < maxReportBytes
	if report, ok := bytes.CutPrefix(line, []byte(r.prefix)); ok {
		if status, ok := bytes.CutPrefix(report, []byte("status:")); ok {
			r.afterCR = bytes.HasSuffix(line, []byte("\r"))
			r.meter.setStatus(clip(java.Trim(status), model.MaxStatusBytes))
			return nil
		}
		if group, name, n, ok := parseCounter(report); ok && whole {
			r.afterCR = bytes.HasSuffix(line, []byte("\r"))
			return r.meter.report(clip(group, model.MaxCounterGroupBytes), clip(name, model.MaxCounterNameBytes), n)
		}
	}
	// The log is where its author will look for a malformed report.
	if r.logged = append(r.logged, line...); !whole {
		r.logged = append(r.logged, '\n')
	}
	return nil
}

// parseCounter reads counter:GROUP,NAME,N. As in Java, empty fields at the end do not count.
func parseCounter(report []byte) (group, name []byte, n int64, ok bool) {
	report, ok = bytes.CutPrefix(report, []byte("counter:"))
	group, rest, _ := bytes.Cut(bytes.TrimRight(java.Trim(report), ","), []byte(","))
	name, amount, _ := bytes.Cut(rest, []byte(","))
	n, err := strconv.ParseInt(string(amount), 10, 64)
	return group, name, n, ok && err == nil
}

// clip returns text as valid UTF-8 of at most limit bytes.
func clip(text []byte, limit int) string {
	if text = java.Text(text); len(text) > limit {
		for !utf8.RuneStart(text[limit]) {
			limit--
		}
		text = text[:limit]
	}
	return string(text)
}
