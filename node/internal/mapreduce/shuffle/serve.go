package shuffle

import (
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

// Route is where a tracker takes the POST of an api.ShuffleRequest. For each map in turn,
// the answer has a big-endian int64: the length of the partition that follows, or missing.
const Route = "/shuffle"

const (
	missing = -1
	// maxRequestBytes is ample for all the maps that a job can have.
	maxRequestBytes = 64 << 20
	copyBytes       = 256 << 10
)

// ServeHTTP answers a fetch. The caller must have checked that it comes from a tracker.
func (s *Store) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var req api.ShuffleRequest
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	if err != nil || proto.Unmarshal(body, &req) != nil {
		http.Error(w, "this is not a shuffle request", http.StatusBadRequest)
		return
	}
	buffer := make([]byte, copyBytes)
	for _, ref := range req.Maps {
		if s.send(w, ref.ID(), req.Partition, buffer) != nil {
			return // the fetcher sees an answer that is cut short, and asks again
		}
	}
}

func (s *Store) send(w io.Writer, attempt model.AttemptID, partition uint32, buffer []byte) error {
	file, run, err := s.open(attempt, partition)
	if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
		return err // it will pass, and is no reason to run the map again
	} else if err != nil {
		return binary.Write(w, binary.BigEndian, int64(missing))
	}
	defer file.Close()
	if err := binary.Write(w, binary.BigEndian, run.Length); err != nil {
		return err
	}
	return copyAll(w, io.NewSectionReader(file, run.Offset, run.Length), run.Length, buffer)
}

// copyAll copies n bytes in pieces as large as the buffer. TLS yields 16 KiB at a time,
// which would make for many small writes.
func copyAll(to io.Writer, from io.Reader, n int64, buffer []byte) error {
	for n > 0 {
		piece := buffer[:min(n, int64(len(buffer)))]
		if _, err := io.ReadFull(from, piece); err != nil {
			return err
		}
		if _, err := to.Write(piece); err != nil {
			return err
		}
		n -= int64(len(piece))
	}
	return nil
}
