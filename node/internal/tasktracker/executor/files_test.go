package executor

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/jobspec"
)

// A shipment plays the cluster's part in shipping files.
type shipment struct {
	chunks  []*model.Chunk
	fetches atomic.Int32
}

func shipped(t *testing.T, contents map[string]string) *shipment {
	dir, job := t.TempDir(), jobspec.New()
	var files []jobspec.File
	for name, content := range contents {
		files = append(files, jobspec.File{Path: filepath.Join(dir, name)})
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o755))
	}
	check(t, job.Ship(t.Context(), files))
	return &shipment{chunks: job.Chunks}
}

func (s *shipment) job(text string) *model.JobSpec {
	spec := sweep(script(text))
	for _, chunk := range s.chunks {
		spec.Files = append(spec.Files, chunk.Ref())
	}
	return spec
}

func (s *shipment) fetch(_ context.Context, ref *model.ChunkRef) (*model.Chunk, error) {
	s.fetches.Add(1)
	for _, chunk := range s.chunks {
		if bytes.Equal(chunk.Ref().Digest, ref.Digest) {
			return chunk, nil
		}
	}
	return nil, errors.New("no such chunk")
}

func TestFilesAreFetchedOnceAndFreshForEachAttempt(t *testing.T) {
	files := shipped(t, map[string]string{"data": string(noise(1 << 20)), "run": "#!/bin/sh\ncat data; rm data\n"})
	r := newRig(t, Config{FetchChunk: files.fetch})
	spec := files.job("./run")
	var attempts []*trial
	for task := range uint32(4) {
		r.AddJob(testJob, spec)
		a := assignment(testJob)
		a.Attempt.Task = task
		attempts = append(attempts, r.start(a))
	}
	for _, a := range attempts {
		if a.succeeds(); a.read(model.Stream_STDOUT) != string(noise(1<<20)) {
			t.Errorf("attempt %s saw other data", a.id)
		}
	}
	if got := int(files.fetches.Load()); got != len(files.chunks) || got < 2 {
		t.Errorf("%d fetches of %d chunks", got, len(files.chunks))
	}
}

func TestRemoveJobWaitsForAttemptsAndKeepsOutput(t *testing.T) {
	files := shipped(t, map[string]string{"data": "shipped"})
	r := newRig(t, Config{FetchChunk: files.fetch})
	wait, open := gate(t)
	a := r.run(files.job("cat data >&2; echo $$; " + wait))
	r.RemoveJob(a.id.Task.Job, true)
	a.pids(1)
	if archives := r.list(filesDir, "*"); len(archives) != 1 {
		t.Errorf("while the attempt runs, the archives are %v", archives)
	}
	open()
	a.succeeds()
	eventually(t, "the archive goes", func() bool { return len(r.list(filesDir, "*")) == 0 })
	mentions(t, a.read(model.Stream_STDERR), "shipped")
}

func TestCancelWhileFetching(t *testing.T) {
	files := shipped(t, map[string]string{"data": "shipped"})
	fetching, ended := make(chan struct{}), make(chan struct{})
	r := newRig(t, Config{FetchChunk: func(ctx context.Context, _ *model.ChunkRef) (*model.Chunk, error) {
		close(fetching)
		defer close(ended)
		<-ctx.Done()
		return nil, ctx.Err()
	}})
	a := r.run(files.job("true"))
	<-fetching
	a.cancel()
	a.ends(model.Result_RETURNED)
	r.RemoveJob(a.id.Task.Job, true)
	<-ended
	check(t, r.Fault())
}

func TestCorruptChunkIsRefusedAndFetchedAgain(t *testing.T) {
	files := shipped(t, map[string]string{"data": "shipped"})
	r := newRig(t, Config{FetchChunk: func(ctx context.Context, ref *model.ChunkRef) (*model.Chunk, error) {
		chunk, err := files.fetch(ctx, ref)
		if files.fetches.Load() == 1 {
			chunk = &model.Chunk{Data: bytes.Replace(chunk.GetData(), []byte("shipped"), []byte("swapped"), 1)}
		}
		return chunk, err
	}})
	a := r.assign(files.job("cat data"))
	r.start(a).ends(model.Result_FAILED, "digest")
	if got := r.start(a).succeeds(); got != "shipped" {
		t.Errorf("got %q", got)
	}
}

func TestBadArchiveFailsOnlyItsJob(t *testing.T) {
	files := &shipment{chunks: []*model.Chunk{{Data: noise(100 << 10)}}}
	r := newRig(t, Config{FetchChunk: files.fetch})
	before := r.run(script("echo $PPID")).succeeds()
	r.run(files.job("true")).ends(model.Result_FAILED, "unpack")
	if after := r.run(script("echo $PPID")).succeeds(); after != before {
		t.Errorf("runner %q gave way to %q", before, after)
	}
}

func TestFoldersAreFreshPrivateAndRemoved(t *testing.T) {
	r, outside := newRig(t, Config{}), t.TempDir()
	check(t, os.WriteFile(filepath.Join(outside, "precious"), nil, 0o600))
	seen := map[string]bool{}
	for _, mess := range []string{
		"true",
		"touch file",
		"chmod 755 .",
		`d=a/$(printf 'b\351'); mkdir -p "$d"; touch "$d/file"; chmod 0 "$d"; chmod 500 a .`,
		"ln -s " + outside + " link",
		`rmdir "$dir"; ln -s ` + outside + ` "$dir"`,
		"true",
	} {
		a := r.run(script(`for dir in "$PWD" "$TMPDIR" "$DROVER_OUT"; do cd "$dir"; echo "$dir"; ls -ld . | cut -c-10; ls -A; ` + mess + "; done; exit 1"))
		lines := strings.Split(strings.TrimSpace(string(a.ends(model.Result_FAILED, "status 1").Stdout)), "\n")
		if len(lines) != 6 || lines[1] != "drwx------" || lines[3] != lines[1] || lines[5] != lines[1] {
			t.Fatalf("before %q, the folders were not empty and private: %q", mess, lines)
		}
		for _, dir := range []string{lines[0], lines[2], lines[4]} {
			if seen[dir] || exists(dir) {
				t.Errorf("after %q, %s was used twice or left behind", mess, dir)
			}
			seen[dir] = true
		}
	}
	if !exists(filepath.Join(outside, "precious")) {
		t.Error("a link was followed")
	}
}
