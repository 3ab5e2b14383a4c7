package runner

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A task is a command that has started.
type task struct {
	pid     int // also the id of its process group
	started time.Time
	// The read ends of its output.
	stdout, stderr int
}

// launch starts a command in a process group of its own, so that a script's
// "kill 0" does not reach the runner. cgroup may be nil.
func launch(args, env []string, cwd string, stdin, cgroup *os.File) (task, error) {
	program, err := findProgram(args[0], env, cwd)
	if err != nil {
		return task{}, explain(err, args, env, cwd)
	}
	var stdout, stderr [2]int
	if err := pipe(&stdout); err != nil {
		return task{}, os.NewSyscallError("pipe", err)
	}
	defer unix.Close(stdout[1])
	if err := pipe(&stderr); err != nil {
		unix.Close(stdout[0])
		return task{}, os.NewSyscallError("pipe", err)
	}
	defer unix.Close(stderr[1])

	t := task{started: time.Now(), stdout: stdout[0], stderr: stderr[0]}
	attributes := &syscall.ProcAttr{
		Dir:   cwd,
		Env:   env,
		Files: []uintptr{stdin.Fd(), uintptr(stdout[1]), uintptr(stderr[1])},
		Sys:   startIn(cgroup, taskAttributes()),
	}
	t.pid, err = syscall.ForkExec(program, args, attributes)
	if errors.Is(err, syscall.ENOEXEC) && isText(within(cwd, program)) { // a script with no #! line, which execvp runs too
		t.pid, err = syscall.ForkExec("/bin/sh", append([]string{"sh", "--", program}, args[1:]...), attributes)
	}
	if err != nil {
		unix.Close(t.stdout)
		unix.Close(t.stderr)
		return task{}, explain(err, args, env, cwd)
	}
	return t, nil
}

// isText reports whether a file has no NUL byte near its start, as programs for any machine do.
func isText(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, 256))
	return err == nil && !slices.Contains(start, 0)
}

// findProgram is exec.LookPath with the task's PATH and working directory.
func findProgram(name string, env []string, cwd string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	path, _ := lookupEnv(env, "PATH")
	failure := exec.ErrNotFound
	for dir := range strings.SplitSeq(path, ":") {
		program := within(cwd, dir) + "/" + name
		if info, err := os.Stat(program); err != nil || info.IsDir() {
			continue
		}
		if failure = unix.Access(program, unix.X_OK); failure == nil {
			return program, nil
		}
	}
	return "", failure
}

func lookupEnv(env []string, name string) (string, bool) {
	prefix := name + "="
	for _, pair := range env {
		if value, ok := strings.CutPrefix(pair, prefix); ok {
			return value, true
		}
	}
	return "", false
}

// within resolves path against cwd. It is not cleaned, since ".." after a link
// is for the kernel to follow.
func within(cwd, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return cwd + "/" + path
}

// explain says why a command did not start. The kernel gives one errno for the
// working directory, the program and its interpreter alike.
func explain(err error, args, env []string, cwd string) error {
	name := args[0]
	if isExhaustion(err) {
		return fmt.Errorf("cannot start a process: %w", err)
	}
	if err := unix.Access(cwd+"/.", unix.X_OK); err != nil {
		return refuse("cannot enter the working directory %.300q on this tracker: %w; choose another with --cwd, or use --scratch", cwd, err)
	}
	hasNUL := func(s string) bool { return strings.ContainsRune(s, 0) }
	switch {
	case slices.ContainsFunc(args, hasNUL) || slices.ContainsFunc(env, hasNUL):
		return refuse("cannot run %.200q: its item, an argument or a variable holds a NUL byte, which no program can be given", name)
	case errors.Is(err, exec.ErrNotFound):
		// Others may read a cause, so it never quotes the environment.
		return refuse("command %.200q not found in PATH on this tracker; give its path, ship it with --file, or use --shell for a script", name)
	case errors.Is(err, fs.ErrNotExist):
		if strings.Contains(name, "/") && unix.Access(within(cwd, name), unix.F_OK) != nil {
			return refuse("command %.200q not found on this tracker; check its path, or ship it with --file", name)
		}
		return refuse("cannot run %.200q: its interpreter was not found; check its #! line, and that its lines do not end in CRLF", name)
	case errors.Is(err, fs.ErrPermission):
		return refuse("command %.200q is not executable by the task's user; check it with ls -l, or use chmod +x", name)
	case errors.Is(err, syscall.ENOEXEC):
		return refuse("command %.200q is not a program for this machine; build it for this one, or choose others with --require", name)
	default:
		return refuse("cannot run %.200q: %w", name, err)
	}
}
