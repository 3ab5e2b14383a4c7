package main

import (
	"bufio"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/drover/drover/test/harness"
)

// A driver is a program that keeps a peer warm. It prints the peer's name once it is
// ready, and then answers each line of JSON with one line.
type driver struct {
	b        *bench
	name     string
	process  *harness.Process
	requests *json.Encoder
	replies  *bufio.Scanner
}

func startDriver(b *bench, in installation, source string, env ...string) *driver {
	harness.Must(b.t, os.WriteFile(filepath.Join(b.Dir, "driver.py"), []byte(source), 0o600))
	return spawnDriver(b, exec.Command("env", append(env, "TMPDIR="+b.Dir, in.path(b, python), "-u", "driver.py")...))
}

func spawnDriver(b *bench, cmd *exec.Cmd) *driver {
	stdin, requests, err := os.Pipe()
	harness.Must(b.t, err)
	replies, stdout, err := os.Pipe()
	harness.Must(b.t, err)
	cmd.Stdin, cmd.Stdout = stdin, stdout
	d := &driver{b: b, process: b.Spawn(cmd), requests: json.NewEncoder(requests), replies: bufio.NewScanner(replies)}
	stdin.Close()
	stdout.Close()
	b.t.Cleanup(func() { requests.Close() })
	context.AfterFunc(b.t.Context(), func() { replies.Close() })
	d.name = d.reply()
	return d
}

const python = "conda/bin/python"

// ask has the driver do something, and returns its answer.
func (d *driver) ask(request ...any) string {
	harness.Must(d.b.t, d.requests.Encode(request))
	return d.reply()
}

func (d *driver) reply() string {
	if !d.replies.Scan() {
		d.b.t.Fatalf("the peer gave no answer: %s", d.process.Wait())
	}
	return strings.TrimSpace(d.replies.Text())
}

// array is that of a [peer]. The driver answers with how many tasks succeeded.
func (d *driver) array(program string, tasks int) {
	if succeeded := d.ask("array", program, tasks); succeeded != strconv.Itoa(tasks) {
		d.b.t.Fatalf("want %d tasks to have succeeded on %s, but it says %q", tasks, d.name, succeeded)
	}
}
