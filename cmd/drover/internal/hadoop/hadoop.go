// Package hadoop is the hadoop front: it imitates Hadoop's command line, for the scripts and
// clients that were written against that. It has the same arguments, log lines and exit codes.
//
// It does not know how to find a cluster or to submit a job. The caller supplies those in a
// Front.
package hadoop

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/drover/drover/cmd/drover/internal/hadoop/fsshell"
	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/node/client"
)

// hadoopVersion is the version that `hadoop version` reports. Clients choose their arguments
// by it.
const hadoopVersion = "2.7.3"

const (
	exitUsage = 1
	// exitTool is the -1 of Hadoop's job and mradmin.
	exitTool = 255
)

// Usage lists the commands of `hadoop`.
const Usage = `  hadoop jar JAR OPTION...   run a streaming job, as "drover streaming" does; JAR is not read
  hadoop streaming OPTION... the same
  hadoop job -OPTION ...     show, change and kill jobs; "hadoop job -help" lists the options
  hadoop mradmin -OPTION     -safemode enter|leave|get|wait, and -refreshNodes
  hadoop fs -COMMAND ...     work with files, HDFS and S3; also called dfs
  hadoop version`

// A Front is the `hadoop` program.
type Front struct {
	Stdin  io.Reader
	Screen *screen.Screen
	// Version is Drover's own.
	Version string
	// Connect takes Drover's own flags out of args. It returns the other arguments, and a
	// function that connects to the cluster that the flags name.
	Connect func(args []string) (rest []string, dial func(context.Context) (*client.Client, error), err error)
	// Streaming runs a streaming job, and returns the exit code.
	Streaming func(ctx context.Context, args []string) int
}

// Run runs a command line, and returns its exit code.
func (f *Front) Run(ctx context.Context, args []string) int {
	if len(args) > 1 && args[0] == "--config" {
		if err := os.Setenv("HADOOP_CONF_DIR", args[1]); err != nil {
			return f.fail(exitUsage, err)
		}
		args = args[2:]
	}
	if len(args) == 0 {
		return f.fail(exitUsage, fmt.Errorf("give one of these commands:\n%s", Usage))
	}
	switch command, args := args[0], args[1:]; command {
	case "jar":
		return f.jar(ctx, args)
	case "streaming":
		return f.Streaming(ctx, args)
	case "fs", "dfs":
		return fsshell.Run(ctx, args, f.Stdin, f.Screen.Stdout(), f.Screen.Stderr())
	case "job":
		return f.tool(ctx, command, jobOptions, args)
	case "mradmin":
		return f.tool(ctx, command, adminOptions, args)
	case "version":
		return f.print(fmt.Sprintf("Hadoop %s\nThis is Drover %s, which runs Hadoop Streaming jobs.", hadoopVersion, f.Version))
	case "help", "-h", "-help", "--help":
		return f.print("Usage:\n" + Usage)
	default:
		return f.fail(exitUsage, fmt.Errorf("there is no `hadoop %.100s` here; Drover answers these:\n%s", command, Usage))
	}
}

// streamingMains are the streaming jar's own entry points, which some scripts spell out.
var streamingMains = []string{"org.apache.hadoop.streaming.HadoopStreaming", "org.apache.hadoop.streaming.StreamJob", "streamjob"}

func (f *Front) jar(ctx context.Context, args []string) int {
	if len(args) == 0 || strings.HasPrefix(args[0], "-") {
		return f.fail(exitUsage, errors.New("the jar is missing: write `hadoop jar hadoop-streaming.jar OPTION...`; it need not exist"))
	}
	jar, args := args[0], args[1:]
	if len(args) > 0 && slices.Contains(streamingMains, args[0]) {
		args = args[1:]
	}
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		return f.fail(exitUsage, fmt.Errorf("cannot run %.200q of %.200s: Drover runs no Java, so give streaming options, such as -input, -output and -mapper", args[0], jar))
	}
	return f.Streaming(ctx, args)
}

func (f *Front) print(text string) int {
	_, err := fmt.Fprintln(f.Screen.Stdout(), text)
	return f.fail(exitTool, err)
}

// fail prints err and returns code. It returns 0 if err is nil or a broken pipe.
func (f *Front) fail(code int, err error) int {
	if err == nil || errors.Is(err, syscall.EPIPE) {
		return 0
	}
	f.Screen.Say("%v", err)
	return code
}
