// Serve runs a real HDFS and a real S3 server on loopback, with empty stores.
//
//	serve COMMAND...   runs the command with variables that name the servers, and stops them
//	serve              prints those variables for a shell, and serves until interrupted
//	serve -install     only installs them
//
// It first installs the servers from conda-forge, with micromamba, into the user's
// cache folder.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"github.com/drover/drover/test/harness"
)

func main() { os.Exit(harness.Main(serve)) }

func serve(t harness.T) {
	prefix := install(t)
	if slices.Equal(os.Args[1:], []string{"-install"}) {
		return
	}
	dir, err := os.MkdirTemp("", "drover-services-")
	harness.Must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })

	s3 := startS3(t, prefix, filepath.Join(dir, "s3"))
	hdfs := startHDFS(t, prefix, filepath.Join(dir, "hdfs"))
	variables := slices.Concat(hdfs.await(t), s3.await(t))

	if command := os.Args[1:]; len(command) > 0 {
		start(t, command[0], os.Stdout, environment(variables), command...).wait(t)
		return
	}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		quoted, err := syntax.Quote(value, syntax.LangPOSIX)
		harness.Must(t, err)
		fmt.Printf("export %s=%s\n", name, quoted)
	}
	t.Logf("The servers are up, with their logs in %s. Ctrl-C stops them and removes their data.", dir)
	<-t.Context().Done()
}

// environment adds variables to the caller's, whose own account and cluster must not leak into the
// servers or the tests.
func environment(variables []string) []string {
	return append(slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "AWS_") || strings.HasPrefix(v, "HADOOP_")
	}), variables...)
}

// A process is a program and its descendants, which do not outlive this one.
type process struct {
	name   string
	exited chan struct{}
	err    error // set before exited is closed
}

// leashed becomes its arguments, beside a shell that kills their process group when
// standard input closes. The kernel closes it even if this program is killed.
const leashed = `exec 3<&0; (read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-`

func start(t harness.T, name string, output io.Writer, env []string, command ...string) *process {
	cmd := exec.Command("sh", append([]string{"-c", leashed, "sh"}, command...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	leash, held, err := os.Pipe()
	harness.Must(t, err)
	defer leash.Close()
	cmd.Stdin = leash
	harness.Must(t, cmd.Start())

	p := &process{name: name, exited: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // the data is not worth a slow, clean stop
		held.Close()
		<-p.exited
	})
	return p
}

// wait requires the process to succeed.
func (p *process) wait(t harness.T) {
	select {
	case <-p.exited:
		if p.err != nil {
			t.Fatalf("%s: %v", p.name, p.err)
		}
	case <-t.Context().Done():
		t.Fatalf("interrupted")
	}
}

// startLogged starts a process whose log goes to dir, and is shown in part after a failure.
func startLogged(t harness.T, name, dir string, env []string, command ...string) *process {
	log, err := os.Create(filepath.Join(dir, name+".log"))
	harness.Must(t, err)
	defer log.Close()
	t.Cleanup(func() {
		if text, err := os.ReadFile(log.Name()); err == nil && t.Failed() {
			t.Logf("--- the log of %s ends:\n%s", name, text[max(0, len(text)-2000):])
		}
	})
	return start(t, name, log, environment(env), command...)
}

// A service is a store that has been started.
type service struct {
	name      string
	processes []*process
	probe     func(context.Context) error // succeeds once the store takes data
	variables []string
}

const startTimeout = 3 * time.Minute

// await returns the service's variables when it is ready.
func (s service) await(t harness.T) []string {
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(200 * time.Millisecond) {
		for _, p := range s.processes {
			select {
			case <-p.exited:
				t.Fatalf("%s has exited: %v", p.name, p.err)
			default:
			}
		}
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		err := s.probe(ctx)
		cancel()
		if err == nil {
			return s.variables
		} else if t.Context().Err() != nil || time.Now().After(deadline) {
			t.Fatalf("%s is not ready after %s: %v", s.name, startTimeout, err)
		}
	}
}

func writeFile(t harness.T, name, text string) {
	harness.Must(t, os.MkdirAll(filepath.Dir(name), 0o700))
	harness.Must(t, os.WriteFile(name, []byte(text), 0o600))
}
