// Package fsshell is `hadoop fs`, on files, HDFS and S3, with the output, messages and
// exit codes of Hadoop 2. A command or an option that it lacks is refused by name.
//
// A file is written whole or not at all. Names are escaped in messages, and in results
// that go to a terminal.
package fsshell

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/node/storage"
)

const (
	exitFailed = 1
	exitUsage  = 255
)

// A command runs once its options and the number of its arguments have been checked.
type command struct {
	run      func(*shell, []string) error
	options  string // separated by spaces
	args     string // for its usage
	min, max int
	aliasOf  string // for a deprecated name, the command and option that replace it
}

const many = -1

var commands = map[string]command{
	"cat":           {run: (*shell).cat, args: "<src> ...", min: 1, max: many},
	"copyFromLocal": {run: (*shell).put, options: "-f", args: "<localsrc> ... <dst>", min: 1, max: many},
	"copyToLocal":   {run: (*shell).get, options: "-f", args: "<src> ... <localdst>", min: 1, max: many},
	"cp":            {run: (*shell).cp, options: "-f", args: "<src> ... <dst>", min: 2, max: many},
	"du":            {run: (*shell).du, options: "-s -h", args: "[<path> ...]", max: many},
	"dus":           {run: (*shell).du, options: "-h", args: "[<path> ...]", max: many, aliasOf: "du -s"},
	"expunge":       {run: (*shell).expunge},
	"get":           {run: (*shell).get, options: "-f", args: "<src> ... <localdst>", min: 1, max: many},
	"getmerge":      {run: (*shell).getmerge, options: "-nl", args: "<src> ... <localdst>", min: 2, max: many},
	"head":          {run: (*shell).head, args: "<file>", min: 1, max: 1},
	"ls":            {run: (*shell).ls, options: "-C -d -h -R", args: "[<path> ...]", max: many},
	"lsr":           {run: (*shell).ls, options: "-C -d -h", args: "[<path> ...]", max: many, aliasOf: "ls -R"},
	"mkdir":         {run: (*shell).mkdir, options: "-p", args: "<path> ...", min: 1, max: many},
	"mv":            {run: (*shell).mv, args: "<src> ... <dst>", min: 2, max: many},
	"put":           {run: (*shell).put, options: "-f", args: "<localsrc> ... <dst>", min: 1, max: many},
	"rm":            {run: (*shell).rm, options: "-f -r -R -skipTrash", args: "<src> ...", min: 1, max: many},
	"rmdir":         {run: (*shell).rmdir, options: "--ignore-fail-on-non-empty", args: "<dir> ...", min: 1, max: many},
	"rmr":           {run: (*shell).rm, options: "-f -skipTrash", args: "<src> ...", min: 1, max: many, aliasOf: "rm -r"},
	"tail":          {run: (*shell).tail, args: "<file>", min: 1, max: 1},
	"test":          {run: (*shell).test, options: "-d -e -f -s -z", args: "<path>", min: 1, max: 1},
	"text":          {run: (*shell).text, args: "<src> ...", min: 1, max: many},
	"touchz":        {run: (*shell).touchz, args: "<path> ...", min: 1, max: many},
}

// A shell is one run of one command.
type shell struct {
	ctx        context.Context
	stdin      io.Reader
	stdout     *bufio.Writer
	stderr     io.Writer
	toTerminal bool

	name     string
	settings map[string]string
	conf     func() (map[string]string, error) // of HADOOP_CONF_DIR, which is read once
	s3       storage.S3Settings                // nil until a path is in S3
	options  map[string]bool
	roots    map[string]*storage.Folder // by URL
	writing  *storage.Folder            // where the last file was written
	failures int
}

// A usageError ends the run with exitUsage.
type usageError string

func (e usageError) Error() string { return string(e) }

// Run runs the arguments that follow `hadoop fs`. If stdout is not a file, Run assumes that it
// writes to the process's stdout, and checks whether that is a terminal.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) (exitCode int) {
	file, ok := stdout.(*os.File)
	if !ok {
		file = os.Stdout
	}
	s := &shell{
		ctx: ctx, stdin: stdin, stdout: bufio.NewWriterSize(stdout, 64<<10), stderr: stderr, toTerminal: screen.IsTerminal(file),
		name: "fs", settings: map[string]string{}, options: map[string]bool{}, roots: map[string]*storage.Folder{},
		conf: sync.OnceValues(storage.HadoopConf),
	}
	err := s.run(args)
	for _, root := range s.roots {
		root.Close()
	}
	if s.writing != nil {
		s.writing.Close()
	}
	if bad, ok := errors.AsType[usageError](err); ok {
		fmt.Fprintln(stderr, screen.Escape(string(bad)))
		printUsage(stderr, s.name)
		return exitUsage
	}
	s.report(err)
	if s.stdout.Flush() != nil {
		s.report(errors.New("Unable to write to output stream.")) //nolint:revive,staticcheck // Hadoop's words
	}
	if s.failures > 0 {
		return exitFailed
	}
	return 0
}

func (s *shell) run(args []string) error {
	args, err := s.takeSettings(args)
	if err != nil {
		return err
	}
	name, dashed := strings.CutPrefix(args[0], "-")
	if dashed && (name == "help" || name == "usage" || name == "-help" || name == "h") {
		printUsage(s.stdout, strings.TrimPrefix(args[len(args)-1], "-"))
		return nil
	}
	c, ok := commands[name]
	if !ok || !dashed {
		return usageError(args[0] + ": Unknown command")
	}
	s.name = name
	if _, option, ok := strings.Cut(c.aliasOf, " "); ok {
		fmt.Fprintf(s.stderr, "%s: DEPRECATED: Please use '%s' instead.\n", name, c.aliasOf)
		s.options[option] = true
	}
	for args = args[1:]; len(args) > 0 && strings.HasPrefix(args[0], "-") && args[0] != "-"; args = args[1:] {
		if args[0] == "--" {
			args = args[1:]
			break
		}
		if !slices.Contains(strings.Fields(c.options), args[0]) {
			return s.misuse("Illegal option %s", args[0])
		}
		s.options[args[0]] = true
	}
	switch {
	case len(args) < c.min:
		return s.misuse("Not enough arguments: expected %d but got %d", c.min, len(args))
	case c.max != many && len(args) > c.max:
		return s.misuse("Too many arguments: expected %d but got %d", c.max, len(args))
	case len(args) == 0:
		args = []string{"."}
	}
	return c.run(s, args)
}

// takeSettings takes the generic options, and returns the command and what follows it.
func (s *shell) takeSettings(args []string) ([]string, error) {
	for ; len(args) > 0; args = args[1:] {
		option := args[0]
		setting, isSetting := strings.CutPrefix(option, "-D")
		if option == "-D" || option == "-fs" {
			if args = args[1:]; len(args) == 0 {
				return nil, usageError(option + ": it needs a value")
			}
			setting = args[0]
		} else if !isSetting {
			return args, nil
		}
		key, value, ok := strings.Cut(setting, "=")
		switch {
		case option == "-fs":
			key, value = "fs.defaultFS", setting
		case !ok:
			return nil, usageError("-D: write -D key=value")
		case key == "fs.default.name":
			key = "fs.defaultFS"
		}
		s.settings[strings.TrimSpace(key)] = value
	}
	return nil, usageError("fs: name a command")
}

// allSettings returns those of HADOOP_CONF_DIR, overridden by those of the command line.
func (s *shell) allSettings() (map[string]string, error) {
	conf, err := s.conf()
	all := map[string]string{}
	maps.Copy(all, conf)
	maps.Copy(all, s.settings)
	return all, err
}

func (s *shell) misuse(format string, args ...any) error {
	return usageError("-" + s.name + ": " + fmt.Sprintf(format, args...))
}

// printUsage shows one command or, if there is none of that name, all.
func printUsage(w io.Writer, name string) {
	const start = "Usage: hadoop fs [-D key=value] [-fs URL]"
	if c, ok := commands[name]; ok {
		fmt.Fprintln(w, start, c.usage(name))
		return
	}
	fmt.Fprintln(w, start)
	for _, name := range slices.Sorted(maps.Keys(commands)) {
		if c := commands[name]; c.aliasOf == "" {
			fmt.Fprintf(w, "\t[%s]\n", c.usage(name))
		}
	}
}

func (c command) usage(name string) string {
	words := []string{"-" + name}
	for option := range strings.FieldsSeq(c.options) {
		words = append(words, "["+option+"]")
	}
	return strings.TrimSpace(strings.Join(append(words, c.args), " "))
}

// report prints err, if it is not nil, and makes the run exit with a failure. The run goes on.
func (s *shell) report(err error) {
	if err != nil {
		s.failures++
		_ = s.stdout.Flush()
		fmt.Fprintf(s.stderr, "%s: %s\n", s.name, screen.Escape(err.Error()))
	}
}

// println writes a line of results, which may hold names.
func (s *shell) println(line string) {
	if s.toTerminal {
		line = screen.Escape(line)
	}
	fmt.Fprintln(s.stdout, line)
}
