package harness

import (
	"archive/zip"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// releaseCommit is the last release, which this tree must be able to upgrade.
const releaseCommit = "9f57cb6adc6087023c8b79dfd528fe5c67fafe6d"

// ReleaseVersion is the version that the binary from [Release] reports.
var ReleaseVersion = releaseCommit[:7]

// Release returns the path of a drover built from the last release. It takes the
// sources from this repository's git history, and fails if they are not there. The
// binary is kept under bin/release for later runs, and any number of processes may
// ask for it at once.
func Release(t T) string {
	t.Helper()
	binary, err := findOrBuildRelease(t.Context())
	if err != nil {
		t.Fatalf("build the last release, %s: %v", ReleaseVersion, err)
	}
	return binary
}

func findOrBuildRelease(ctx context.Context) (string, error) {
	top, err := output(exec.CommandContext(ctx, "git", "rev-parse", "--show-toplevel"))
	if err != nil {
		return "", fmt.Errorf("%w\nrun this in a git clone of Drover", err)
	}
	repository := strings.TrimSpace(string(top))
	binary := filepath.Join(repository, "bin", "release", ReleaseVersion, "drover")
	if err := os.MkdirAll(filepath.Dir(binary), 0o755); err != nil {
		return "", err
	}

	lock := flock.New(binary + ".lock")
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return "", err
	}
	defer lock.Close()
	if _, err := os.Stat(binary); err == nil {
		return binary, nil
	}
	// A build that is interrupted must leave nothing under the final name.
	if err := buildRelease(ctx, repository, binary+".new"); err != nil {
		return "", err
	}
	return binary, os.Rename(binary+".new", binary)
}

func buildRelease(ctx context.Context, repository, binary string) error {
	archive, err := output(exec.CommandContext(ctx, "git", "-C", repository, "archive", "--format=zip", "-0", releaseCommit))
	if err != nil {
		return fmt.Errorf("%w\nif this clone is shallow, run: git fetch --unshallow", err)
	}
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return err
	}
	sources, err := os.MkdirTemp("", "drover-release-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(sources)
	if err := os.CopyFS(sources, files); err != nil {
		return err
	}

	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false",
		"-ldflags=-X main.version="+ReleaseVersion, "-o", binary, mainPackage)
	build.Dir = sources
	build.Env = append(build.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	_, err = output(build)
	return err
}

// output runs cmd and returns its stdout. An error includes its stderr.
func output(cmd *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", cmd, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return stdout, nil
}
