// Demo runs a real job on a cluster of five processes, kills the leader halfway,
// and checks that the job came to no harm. `make demo` runs it.
package main

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/drover/drover/test/harness"
)

const fileCount = 3000

func main() {
	binary := flag.String("drover", "bin/drover", "the `FILE` to run")
	flag.Parse()
	os.Exit(harness.Main(func(t harness.T) { demo(t, *binary) }))
}

func demo(t harness.T, binary string) {
	root, files := goSources(t)

	step("Starting three jobtrackers and two trackers")
	c := harness.Start(t, harness.Config{Binary: binary, Jobtrackers: 3, Trackers: 2})
	for _, n := range c.Nodes() {
		say("%-3s  %s  pid %d", n.Name, n.Addr, n.PID())
	}
	say("%s leads.", c.Leader().Name)

	step("Checksumming %d files of %s, as one job with a task for each", len(files), root)
	say("Each task also notes its start in a ledger, which Drover knows nothing of.")
	ledger := c.NewLedger()
	harness.Must(t, os.WriteFile(filepath.Join(c.Dir, "files.txt"), []byte(strings.Join(files, "\n")), 0o600))
	client := c.Go(append([]string{"run", "--each-line", "files.txt", "--"}, ledger.Before(checksumCommand()...)...)...)
	follow(t, ledger, client, len(files)/4, len(files)/2)

	leader := c.Leader()
	step("Killing the leader, %s, with SIGKILL", leader.Name)
	killed := time.Now()
	harness.Kill(leader)
	if ledger.Len() >= len(files) {
		t.Fatalf("every task had started by then, so this shows nothing")
	}
	say("%s leads, %.1f s later. The client is still waiting for its results.", c.Leader().Name, time.Since(killed).Seconds())
	follow(t, ledger, client, len(files)*3/4, len(files))
	result := client.Expect(0)
	say("The job succeeded, in %.1f s.", result.Took().Seconds())

	step("Checking")
	checkSums(t, files, result.Stdout)
	say("ok  All %d checksums are right, and in order.", len(files))
	ledger.ExpectOnce(len(files))
	say("ok  The ledger has %d starts: no task ran twice.", len(files))
	leader.Start()
	c.Check()
	say("ok  %s is back and has caught up, and the three replicas agree.", leader.Name)

	step("Stopping the cluster and removing its files")
}

func step(format string, args ...any) { fmt.Printf("\n"+format+"\n", args...) }
func say(format string, args ...any)  { fmt.Printf("  "+format+"\n", args...) }

// follow tells when the number of started tasks passes each milestone.
func follow(t harness.T, ledger *harness.Ledger, client *harness.Process, milestones ...int) {
	for _, milestone := range milestones {
		harness.Eventually(t, func() error {
			ended, started := client.Exited(), ledger.Len()
			if started >= milestone {
				return nil
			}
			if ended {
				t.Fatalf("the job ended early: %s", client.Wait())
			}
			return fmt.Errorf("only %d tasks have started", started)
		})
		say("%d tasks have started.", milestone)
	}
}

// goSources returns the Go toolchain's source tree, and its first Go files.
func goSources(t harness.T) (root string, files []string) {
	goroot, err := exec.Command("go", "env", "GOROOT").Output()
	harness.Must(t, err)
	// Debian's src is a link, which a walk would not enter.
	root, err = filepath.EvalSymlinks(filepath.Join(strings.TrimSpace(string(goroot)), "src"))
	harness.Must(t, err)
	harness.Must(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && len(files) < fileCount && entry.Type().IsRegular() && strings.HasSuffix(path, ".go") {
			files = append(files, path)
		}
		return err
	}))
	if len(files) < fileCount {
		t.Fatalf("%s has only %d Go files, and the demo takes %d", root, len(files), fileCount)
	}
	return root, files
}

func checksumCommand() []string {
	if runtime.GOOS == "darwin" {
		return []string{"shasum", "-a", "256", "{}"}
	}
	return []string{"sha256sum", "{}"}
}

// checkSums compares the job's output with checksums of our own.
func checkSums(t harness.T, files []string, output string) {
	for _, file := range files {
		data, err := os.ReadFile(file)
		harness.Must(t, err)
		var got string
		got, output, _ = strings.Cut(output, "\n")
		if want := fmt.Sprintf("%x  %s", sha256.Sum256(data), file); got != want {
			t.Fatalf("the job printed\n  %s\nin place of\n  %s", got, want)
		}
	}
	if output != "" {
		t.Fatalf("the job printed more than the checksums: %.200q", output)
	}
}
