package hadoop

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/node/api"
)

// The loggers that clients expect each line from.
const (
	jobLogger       = "mapreduce.Job"
	StreamingLogger = "streaming.StreamJob"
)

// Heading begins a line of the log. A line without one extends the message before it.
func Heading(level, logger string) string {
	return fmt.Sprintf("%s %s %s: ", time.Now().Format("06/01/02 15:04:05"), level, logger)
}

// A Log writes messages in Hadoop's format, each with one write.
type Log struct{ To io.Writer }

// Print writes a message, which may have several lines and hold users' text.
func (l Log) Print(level, logger, format string, args ...any) {
	l.write(level, logger, screen.EscapeLines(fmt.Sprintf(format, args...)))
}

func (l Log) write(level, logger, message string) {
	fmt.Fprintln(l.To, Heading(level, logger)+message)
}

// formatCounters takes counters that are in the order of their groups.
func formatCounters(counters []*api.Counter) string {
	var text strings.Builder
	fmt.Fprint(&text, "Counters: ", len(counters))
	for _, group := range present.CounterGroups(counters) {
		fmt.Fprint(&text, "\n\t", screen.Escape(group[0].Group))
		// mrjob takes a negative counter for a heading, and loses the rest of the group.
		for _, negative := range []bool{false, true} {
			for _, c := range group {
				if c.Value < 0 == negative {
					fmt.Fprintf(&text, "\n\t\t%s=%d", screen.Escape(c.Name), c.Value)
				}
			}
		}
	}
	return text.String()
}
