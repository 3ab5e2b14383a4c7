package step

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/drover/drover/cmd/drover/internal/slurm/syntax"
)

// streams connects the tasks of a step to their input and output. A lone task without labels gets the files
// themselves. Otherwise output goes through pipes, a whole line at a time, and each task gets a copy of the input.
type streams struct {
	*Step
	// outputs are the open files, by name. Tasks that name one file share it.
	outputs map[string]*os.File
	// tasksEnds are the files that only the tasks need.
	tasksEnds, inputs []*os.File
	writing           sync.Mutex
	copying           sync.WaitGroup
}

func (s *Step) newStreams() *streams { return &streams{Step: s, outputs: map[string]*os.File{}} }

func (s *streams) connect(cmd *exec.Cmd, rank int, values map[byte]string) error {
	stdin, err := s.input(rank, values)
	if err != nil {
		return err
	}
	stdout, err := s.output(s.settings.Get("output"), s.Stdout, rank, values)
	if err != nil {
		return err
	}
	stderr, err := s.output(cmp.Or(s.settings.Get("error"), s.settings.Get("output")), s.Stderr, rank, values)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stderr
	return err
}

// fileOf returns the file that the value of --input, --output or --error gives a task, or "" for srun's own.
func (s *streams) fileOf(pattern string, rank int, values map[byte]string) string {
	only, err := strconv.Atoi(pattern)
	switch namesTask := err == nil && only >= 0 && only < s.tasks; {
	case pattern == "", strings.EqualFold(pattern, "all"), namesTask && only == rank:
		return ""
	case strings.EqualFold(pattern, "none"), namesTask:
		return os.DevNull
	case slices.ContainsFunc(syntax.ParsePattern(pattern), isPerTask):
		return s.inDir(syntax.ExpandPattern(pattern, values))
	default:
		return syntax.ExpandPattern(pattern, values)
	}
}

// isPerTask reports whether a piece of a pattern makes Slurm open the file beside the task, and so under --chdir.
func isPerTask(p syntax.Piece) bool { return p.Field == 't' || p.Field == 'n' || p.Field == 'N' }

func (s *streams) input(rank int, values map[byte]string) (*os.File, error) {
	if name := s.fileOf(s.settings.Get("input"), rank, values); name != "" {
		file, err := os.Open(name)
		if err != nil {
			return nil, fmt.Errorf("--input: %w", err)
		}
		s.tasksEnds = append(s.tasksEnds, file)
		return file, nil
	} else if s.tasks == 1 {
		return s.Stdin, nil
	}
	r, w, err := os.Pipe()
	if err == nil {
		s.tasksEnds, s.inputs = append(s.tasksEnds, r), append(s.inputs, w)
	}
	return r, err
}

func (s *streams) output(pattern string, to *os.File, rank int, values map[byte]string) (_ *os.File, err error) {
	if name := s.fileOf(pattern, rank, values); name != "" {
		if s.outputs[name] == nil {
			flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
			if !s.appends {
				flags |= os.O_TRUNC
			}
			if s.outputs[name], err = os.OpenFile(name, flags, 0o666); err != nil {
				return nil, fmt.Errorf("cannot write the step's output: %w; make its folder, or give another --output or --error", err)
			}
		}
		to = s.outputs[name]
	}
	var label string
	if s.settings.Has("label") {
		label = fmt.Sprintf("%*d: ", len(strconv.Itoa(s.tasks-1)), rank)
	} else if s.tasks == 1 || s.settings.Has("unbuffered") {
		return to, nil
	}
	r, w, err := os.Pipe()
	if err == nil {
		s.tasksEnds = append(s.tasksEnds, w)
		s.copying.Go(func() { s.copyLines(to, r, label) })
	}
	return w, err
}

// copyLines closes from if it cannot write, so that the task learns of that too.
func (s *streams) copyLines(to io.Writer, from *os.File, label string) {
	defer from.Close()
	lines := bufio.NewReaderSize(from, 64<<10)
	for prefix := label; ; {
		line, err := lines.ReadSlice('\n')
		if len(line) == 0 {
			return
		}
		text := append([]byte(prefix), line...)
		if prefix = label; errors.Is(err, bufio.ErrBufferFull) {
			prefix = ""
		} else if err != nil && label != "" {
			text = append(text, '\n')
		}
		s.writing.Lock()
		_, err = to.Write(text)
		s.writing.Unlock()
		if err != nil {
			return
		}
	}
}

// started must be called once all tasks have started.
func (s *streams) started() {
	s.closeTasksEnds()
	if len(s.inputs) > 0 {
		go broadcast(s.Stdin, s.inputs)
	}
}

func (s *streams) closeTasksEnds() {
	for _, file := range s.tasksEnds {
		file.Close()
	}
	s.tasksEnds = nil
}

// broadcast copies from to each pipe that is still being read, and closes them.
func broadcast(from io.Reader, pipes []*os.File) {
	for buffer := make([]byte, 32<<10); len(pipes) > 0; {
		n, readErr := from.Read(buffer)
		pipes = slices.DeleteFunc(pipes, func(pipe *os.File) bool {
			if _, err := pipe.Write(buffer[:n]); err == nil && readErr == nil {
				return false
			}
			pipe.Close()
			return true
		})
	}
}

// finish waits until all output has been passed on.
func (s *streams) finish() {
	s.closeTasksEnds()
	s.copying.Wait()
}
