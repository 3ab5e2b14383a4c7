package state

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
)

// A chunk is a piece of any number of specs, which name it by its content.
type chunk struct {
	*model.Chunk
	putAt time.Duration
}

// Chunk returns the chunk that ref names, or nil.
func (s *State) Chunk(ref *model.ChunkRef) *model.Chunk {
	return s.chunks.At(string(ref.GetDigest())).Chunk
}

// Item returns what stands for {} in a task of a job with this spec.
func (s *State) Item(spec *model.JobSpec, index uint32) []byte {
	if len(spec.Ranges) > 0 {
		return strconv.AppendUint(nil, spec.TaskNumber(index), 10)
	}
	for _, ref := range spec.Items {
		if index < ref.Items {
			return s.Chunk(ref).Item(index)
		}
		index -= ref.Items
	}
	return nil
}

func (s *State) putChunk(c *model.Chunk) error {
	if err := c.Validate(); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	s.storeChunk(c, s.now)
	return nil
}

func (s *State) storeChunk(c *model.Chunk, at time.Duration) {
	s.chunks.Set(string(c.Ref().Digest), chunk{c, at})
}

// checkChunks reports whether each chunk of a spec is stored or comes along.
func (s *State) checkChunks(spec *model.JobSpec, along []*model.Chunk) error {
	var brought []*model.ChunkRef
	for _, c := range along {
		if err := c.Validate(); err != nil {
			return fmt.Errorf("%w: %w", ErrInvalid, err)
		}
		brought = append(brought, c.Ref())
	}
	for _, ref := range slices.Concat(spec.Items, spec.Files) {
		c := s.Chunk(ref)
		stored := c != nil && len(c.Data) == int(ref.Size) && len(c.ItemEnds) == int(ref.Items)
		if !stored && !slices.ContainsFunc(brought, func(b *model.ChunkRef) bool { return proto.Equal(b, ref) }) {
			return fmt.Errorf("chunk %.6x of the job: %w", ref.Digest, ErrNotFound)
		}
	}
	return nil
}
