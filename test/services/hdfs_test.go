package services_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/drover/drover/node/storage"
	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

// The names of calls, as they appear in requests.
const (
	addBlock    = "\x08addBlock"
	complete    = "\x08complete"
	blockReport = "\x0bblockReport"
	newReplicas = "blockReceivedAndDeleted"
)

// An hdfsScene is a folder in a nameservice, and what the files there should hold.
type hdfsScene struct {
	*nameservice
	folder *storage.Folder
	files  map[string][]byte
}

// The steps share one HDFS, which takes long to start, and each leaves it as the next needs it.
func TestHDFSFaults(t *testing.T) {
	s := &hdfsScene{nameservice: startNameservice(t), files: map[string][]byte{}}
	var err error
	s.folder, err = storage.Open("hdfs://pair/files")
	harness.Must(t, err)
	defer s.folder.Close()
	s.awaitDatanodes(t)
	harness.Must(t, s.write(t, "first", 1, nil))

	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"late reports", s.lateReports},
		{"safe mode", s.manualSafeMode},
		{"failover in mid-write", s.failoverInMidWrite},
		{"namenode dies", s.namenodeDies},
		{"namenode starts", s.namenodeStarts},
		{"datanode dies between blocks", s.datanodeDiesBetweenBlocks},
		{"datanode is dead", s.datanodeIsDead},
		{"datanode dies in a block", s.datanodeDiesInABlock},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(t); s.expectFiles(t) }) {
			return
		}
	}

	s.datanodes[2].kill(t)
	expectUnavailable(t, s.write(t, "nowhere", 1, nil), "datanode 127.0.0.1:", "3 node(s) are excluded", "this machine can reach them")
}

// write writes a file of random bytes, and calls halfway, if that is set, when the store has taken half.
func (s *hdfsScene) write(t *testing.T, name string, size int, halfway func()) error {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(len(s.files))}).Read(data)
	_, err := s.folder.Write(t.Context(), name, func(w io.Writer) error {
		if _, err := w.Write(data[:size/2]); err != nil {
			return err
		}
		if halfway != nil {
			halfway()
		}
		_, err := w.Write(data[size/2:])
		return err
	})
	if err == nil {
		s.files[name] = data
	}
	return err
}

// awaitDatanodes returns when the active namenode gives blocks to all datanodes.
func (s *hdfsScene) awaitDatanodes(t *testing.T) {
	before := s.replicas()
	harness.Eventually(t, func() error {
		if err := s.write(t, fmt.Sprint("probe", len(s.files)), 1, nil); err != nil {
			return err
		}
		for i, now := range s.replicas() {
			if now == before[i] {
				return fmt.Errorf("datanode %d has no new block", i)
			}
		}
		return nil
	})
}

// inBackground returns a function that requires run to succeed.
func inBackground(t *testing.T, run func() error) (wait func()) {
	result := make(chan error, 1)
	go func() { result <- run() }()
	return func() { t.Helper(); harness.Must(t, <-result) }
}

// expectFiles requires every file that was written, and no other, not even a temporary one.
func (s *hdfsScene) expectFiles(t *testing.T) {
	for name, want := range s.files {
		file, err := s.folder.Read(t.Context(), name, 0, -1)
		harness.Must(t, err)
		if got, err := io.ReadAll(file); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s differs from what was written: it has %d bytes of %d, %v", name, len(got), len(want), err)
		}
		file.Close()
	}
	entries, err := s.plainClient(t).ReadDir("/files")
	harness.Must(t, err)
	scenario.ExpectEqual(t, "the number of files", len(entries), len(s.files))
}

func expectUnavailable(t *testing.T, err error, words ...string) {
	t.Helper()
	if !errors.As(err, new(*storage.UnavailableError)) {
		t.Fatalf("got %v; want an error that is worth waiting for", err)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q does not say %q", err, word)
		}
	}
}

// Until datanodes report a block, the namenode neither closes its file nor adds the block after next.
func (s *hdfsScene) lateReports(t *testing.T) {
	for blocks, refusals := range map[int]trigger{
		1: {text: complete, nth: 3},
		2: {text: complete, nth: 3},
		3: {text: "NotReplicatedYetException", nth: 2},
	} {
		refused := s.watch(t, newReplicas, refusals)
		harness.Must(t, s.write(t, fmt.Sprint("late", blocks), blocks*blockSize, nil))
		refused()
	}
}

func (s *hdfsScene) manualSafeMode(t *testing.T) {
	s.Run("tracker", "drain", "t1")
	job := s.Submit("--output", "hdfs://pair/out", "--", "echo", "result")
	s.safeMode(t, "a", "enter")
	s.Run("tracker", "resume", "t1")

	expectUnavailable(t, s.write(t, "first", 1, nil), "safe mode")
	expectUnavailable(t, s.folder.Remove(t.Context(), "first"), "safe mode")
	s.expectFiles(t)
	scenario.WaitFor(t, "whether the task waits", func() bool {
		return strings.Contains(s.Run("job", "why", job), "waits for hdfs://pair, which is unavailable")
	}, true)

	s.safeMode(t, "a", "leave")
	s.Run("job", "wait", job)
	scenario.ExpectEqual(t, "the attempts", len(s.Tasks(job)[0].Attempts), 1)
	scenario.ExpectEqual(t, "the output", s.Run("hadoop", "fs", "-cat", "/out/part-*"), "result\n")
}

// The write and the command both meet the time in which neither namenode is active.
func (s *hdfsScene) failoverInMidWrite(t *testing.T) {
	reached, resume := make(chan struct{}), make(chan struct{})
	written := inBackground(t, func() error {
		return s.write(t, "failover", 3*blockSize, func() { close(reached); <-resume })
	})
	<-reached
	s.makeStandby(t, "a")
	const writerName = "go-hdfs-" // in each call about a file that is open
	refused := s.watch(t, "", trigger{text: writerName, nth: 4}, trigger{text: "getFileInfo", nth: 4})
	close(resume)
	command := s.Go("hadoop", "fs", "-mkdir", "/made")
	refused()
	s.makeActive(t, "b")
	written()
	command.Expect(0)

	direct, err := storage.Open("hdfs://" + s.namenodes["a"].address + "/files")
	harness.Must(t, err)
	defer direct.Close()
	_, err = direct.Stat(t.Context(), "first")
	expectUnavailable(t, err, "on standby", "nameservice")
}

// The active namenode renames a file, and dies before the client hears of it. The other one must
// recognize the repeated request, since the file is no longer there to rename.
func (s *hdfsScene) namenodeDies(t *testing.T) {
	b, client := s.namenodes["b"], s.plainClient(t)
	b.relay.muteAt("rename2")
	written := inBackground(t, func() error { return s.write(t, "renamed", blockSize, nil) })
	harness.Eventually(t, func() error { _, err := client.Stat("/files/renamed"); return err })
	b.kill(t)
	b.relay.muteAt("")
	s.makeActive(t, "a")
	written()
}

// A namenode that has just started is in safe mode until the datanodes have reported their blocks.
func (s *hdfsScene) namenodeStarts(t *testing.T) {
	refused := s.watch(t, blockReport, trigger{text: "RetriableException", nth: 2})
	s.startNamenodes(t, s.namenodes["b"])
	s.makeStandby(t, "a")
	s.makeActive(t, "b")
	harness.Must(t, s.write(t, "started", 1, nil))
	refused()
	s.awaitDatanodes(t)
}

// The reports are late as well, so the file cannot at once be closed and reopened for a new pipeline.
func (s *hdfsScene) datanodeDiesBetweenBlocks(t *testing.T) {
	refused := s.watch(t, newReplicas,
		trigger{text: addBlock, nth: 2, do: func() { s.datanodes[0].kill(t) }},
		trigger{text: "recoverLease", nth: 3})
	harness.Must(t, s.write(t, "between", 3*blockSize+1, nil))
	refused()
}

// The namenode still puts the dead datanode in every pipeline, at a random place.
func (s *hdfsScene) datanodeIsDead(t *testing.T) {
	const writes = 20
	before := s.replicas()
	for i := range writes {
		harness.Must(t, s.write(t, fmt.Sprint("dead", i), 1000, nil))
	}
	for i, now := range s.replicas() {
		if added := now - before[i]; i != 0 && added < writes {
			t.Errorf("datanode %d lives, but has only %d of the %d new blocks", i, added, writes)
		}
	}
}

// A write fails, since its source is gone. A copy beside it starts again.
func (s *hdfsScene) datanodeDiesInABlock(t *testing.T) {
	harness.Must(t, s.write(t, "copy", 1, nil))
	s.files["copy"] = bytes.Repeat([]byte("copy"), blockSize/4)
	source := serveObject(t, s.files["copy"], func() {
		harness.Eventually(t, func() error { return s.datanodes[1].isReceiving(2) })
		s.datanodes[1].kill(t)
	})
	expectUnavailable(t, s.write(t, "first", 3*blockSize, func() {
		s.Run("hadoop", "fs", "-D", "fs.s3a.endpoint="+source, "-D", "fs.s3a.access.key=a", "-D", "fs.s3a.secret.key=b",
			"-cp", "-f", "s3://bucket/object", "/files/copy")
	}), "repeat the write")
	s.expectFiles(t)
	replaced, err := s.folder.Stat(t.Context(), "copy")
	harness.Must(t, err)
	scenario.ExpectEqual(t, "the mode of a file that was replaced where ACLs are off", replaced.Mode, 0o644)
	harness.Must(t, s.write(t, "first", 3*blockSize, nil))
}

// serveObject returns the URL of an S3 server that answers every request with data. It calls halfway
// in the middle of the first download.
func serveObject(t *testing.T, data []byte, halfway func()) string {
	var once sync.Once
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(len(data)))
		w.Header().Set("X-Amz-Bucket-Region", "us-east-1")
		if r.Method == http.MethodGet {
			_, _ = w.Write(data[:len(data)/2])
			once.Do(halfway)
			_, _ = w.Write(data[len(data)/2:])
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}
