package cli_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"
)

// patience bounds every wait for something that should happen in a moment.
const patience = 90 * time.Second

type command = func(ts *testscript.TestScript, neg bool, args []string)

func commands() map[string]command {
	all := map[string]command{}
	add := func(usage string, run func(*testscript.TestScript, []string)) {
		words := strings.Fields(usage)
		all[words[0]] = func(ts *testscript.TestScript, neg bool, args []string) {
			if neg || len(args) < len(words)-1 {
				ts.Fatalf("usage: %s", usage)
			}
			run(ts, args)
		}
	}
	add("exits CODE COMMAND...", exits)
	add("json PATH VALUE", checkJSON)
	add("eventually PATTERN COMMAND...", eventually)
	add("mode FILE OCTAL", checkMode)
	add("address VARIABLE...", newAddresses().assign)
	add("start NAME COMMAND...", start)
	add("signal NAME SIGNAL", signal)
	add("reap NAME CODE", reap)
	add("recipe HEADING FILE", saveRecipe)
	return all
}

// exits is exec, for a command that must end with exactly the given code.
func exits(ts *testscript.TestScript, args []string) {
	checkExit(ts, ts.Exec(args[1], args[2:]...), args[0])
}

// checkExit takes a code of -1 for death by a signal.
func checkExit(ts *testscript.TestScript, err error, want string) {
	code := 0
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != want {
		ts.Fatalf("exit code %d, want %s", code, want)
	}
}

// checkJSON compares a value in the last stdout with its compact JSON. A path is
// such as .0.name or .replicas.length, and a lone dot is the whole.
func checkJSON(ts *testscript.TestScript, args []string) {
	var value any
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &value))
	for step := range strings.FieldsFuncSeq(args[0], func(r rune) bool { return r == '.' }) {
		found := false
		switch parent := value.(type) {
		case map[string]any:
			value, found = parent[step]
		case []any:
			if step == "length" {
				value, found = len(parent), true
			} else if i, err := strconv.Atoi(step); err == nil && i < len(parent) {
				value, found = parent[i], true
			}
		}
		if !found {
			ts.Fatalf("%s has no %s", args[0], step)
		}
	}
	got, err := json.Marshal(value)
	ts.Check(err)
	if string(got) != args[1] {
		ts.Fatalf("%s is %s, want %s", args[0], got, args[1])
	}
}

func checkMode(ts *testscript.TestScript, args []string) {
	info, err := os.Stat(ts.MkAbs(args[0]))
	ts.Check(err)
	if got := fmt.Sprintf("%o", info.Mode().Perm()); got != args[1] {
		ts.Fatalf("%s has mode %s, want %s", args[0], got, args[1])
	}
}

// eventually repeats a command until its stdout matches.
func eventually(ts *testscript.TestScript, args []string) {
	pattern, err := regexp.Compile("(?m)" + args[0])
	ts.Check(err)
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		err := ts.Exec(args[1], args[2:]...)
		if pattern.MatchString(ts.ReadFile("stdout")) {
			return
		}
		if time.Now().After(deadline) {
			ts.Fatalf("stdout never matched %s (last error: %v)", args[0], err)
		}
	}
}

// addresses hands out loopback ports below those that the kernel gives to
// outgoing connections, so that one stays free while its daemon is down.
type addresses struct{ port atomic.Int32 }

func newAddresses() *addresses {
	a := new(addresses)
	a.port.Store(10_000 + rand.Int32N(9_000))
	return a
}

func (a *addresses) assign(ts *testscript.TestScript, variables []string) {
	for tries := 0; len(variables) > 0; tries++ {
		if tries == 100 {
			ts.Fatalf("found no free port")
		}
		if addr := fmt.Sprint("127.0.0.1:", a.port.Add(1)); isFree(addr) {
			ts.Setenv(variables[0], addr)
			variables = variables[1:]
		}
	}
}

func isFree(addr string) bool {
	// A listener that leaked into a child between fork and exec would hold the port.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	tcp, err := net.Listen("tcp", addr)
	if err != nil {
		return false
	}
	defer tcp.Close()
	udp, err := net.ListenPacket("udp", addr)
	return err == nil && udp.Close() == nil
}

// background holds a script's named processes. Testscript's own can be sent
// neither SIGTERM nor asked for their exit code.
type (
	background    map[string]*process
	backgroundKey struct{}
)

type process struct {
	*os.Process
	ended chan struct{}
	err   error
}

// start runs a command in the background, writing to NAME.out and NAME.err.
func start(ts *testscript.TestScript, args []string) {
	name := args[0]
	// The shell finds the command in the script's PATH, and then becomes it.
	cmd := exec.Command("sh", append([]string{"-c", `exec "$@"`, "sh"}, args[1:]...)...)
	ts.Check(ts.Exec("sh", "-c", "exec env -0 > $WORK/.environment"))
	cmd.Env = strings.Split(strings.TrimSuffix(ts.ReadFile(ts.Getenv("WORK")+"/.environment"), "\x00"), "\x00")
	cmd.Dir = ts.MkAbs(".")
	stdout, err := os.Create(outputFile(ts, name, "out"))
	ts.Check(err)
	defer stdout.Close()
	stderr, err := os.Create(outputFile(ts, name, "err"))
	ts.Check(err)
	defer stderr.Close()
	cmd.Stdout, cmd.Stderr = stdout, stderr
	ts.Check(cmd.Start())

	p := &process{Process: cmd.Process, ended: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		close(p.ended)
	}()
	ts.Value(backgroundKey{}).(background)[name] = p
	ts.Defer(func() {
		_ = p.Kill() // it may have ended
		<-p.ended
	})
}

func outputFile(ts *testscript.TestScript, name, extension string) string {
	return ts.Getenv("WORK") + "/" + name + "." + extension
}

func named(ts *testscript.TestScript, name string) *process {
	p, ok := ts.Value(backgroundKey{}).(background)[name]
	if !ok {
		ts.Fatalf("%s was not started", name)
	}
	return p
}

func signal(ts *testscript.TestScript, args []string) {
	number := unix.SignalNum("SIG" + args[1])
	if number == 0 {
		ts.Fatalf("unknown signal %s", args[1])
	}
	ts.Check(named(ts, args[0]).Signal(number))
}

// reap waits for a background process to exit with a code, and makes its output
// the last stdout and stderr.
func reap(ts *testscript.TestScript, args []string) {
	p, err := named(ts, args[0]), errors.New("it is still running")
	select {
	case <-p.ended:
		err = p.err
	case <-time.After(patience):
	}
	fmt.Fprint(ts.Stdout(), ts.ReadFile(outputFile(ts, args[0], "out")))
	fmt.Fprint(ts.Stderr(), ts.ReadFile(outputFile(ts, args[0], "err")))
	checkExit(ts, err, args[1])
}
