package state

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
)

// A chunk holds a part of a job's items or shipped files. Specs name chunks by digest, so jobs can share
// them. A large job uploads its chunks with PutChunk before it is submitted; a small one sends them with
// the submit.
type chunk struct {
	*model.Chunk
	// putAt is when it was last uploaded with PutChunk. The submit that needs it may still be to come.
	putAt  time.Duration
	claims int // how often the jobs in memory refer to it; derived
}

// neverPut is the putAt of a chunk that has only come along with submits.
const neverPut = -1

// Chunk returns the chunk that ref names, or nil.
func (s *State) Chunk(ref *model.ChunkRef) *model.Chunk {
	return s.chunks.At(string(ref.GetDigest())).Chunk
}

// UnclaimedChunks yields the digest of each chunk that no job refers to, and when it was uploaded.
func (s *State) UnclaimedChunks() iter.Seq2[string, time.Duration] {
	return func(yield func(string, time.Duration) bool) {
		for digest, c := range s.chunks.All() {
			if s.unclaimedBytes == 0 || c.claims == 0 && !yield(digest, c.putAt) {
				return
			}
		}
	}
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

func chunkRefs(spec *model.JobSpec) []*model.ChunkRef {
	return slices.Concat(spec.Items, spec.Files, spec.Retry.GetInherited())
}

func (s *State) putChunk(c *model.Chunk) error {
	if err := c.Validate(); c == nil || err != nil {
		return fmt.Errorf("%w: a chunk is missing, or its items do not lie within its data", ErrInvalid)
	}
	s.storeChunk(c, s.now)
	return nil
}

func (s *State) storeChunk(c *model.Chunk, at time.Duration) {
	digest := string(c.Ref().Digest)
	stored, ok := s.chunks.Get(digest)
	if !ok {
		stored = chunk{Chunk: c, putAt: at}
		s.bytes += chunkBytes(c)
		s.unclaimedBytes += chunkBytes(c)
	}
	stored.putAt = max(stored.putAt, at)
	s.chunks.Set(digest, stored)
}

func (s *State) claimChunks(spec *model.JobSpec) {
	for _, ref := range chunkRefs(spec) {
		c := s.chunks.At(string(ref.Digest))
		if c.claims++; c.claims == 1 {
			s.unclaimedBytes -= chunkBytes(c.Chunk)
		}
		s.chunks.Set(string(ref.Digest), c)
	}
}

func (s *State) releaseChunks(spec *model.JobSpec) {
	for _, ref := range chunkRefs(spec) {
		c := s.chunks.At(string(ref.Digest))
		if c.claims--; c.claims == 0 {
			s.unclaimedBytes += chunkBytes(c.Chunk)
		}
		if s.chunks.Set(string(ref.Digest), c); c.putAt == neverPut {
			s.dropChunk(string(ref.Digest))
		}
	}
}

// dropChunk removes a chunk, unless a job has claimed it.
func (s *State) dropChunk(digest string) {
	if c, ok := s.chunks.Get(digest); ok && c.claims == 0 {
		s.bytes -= chunkBytes(c.Chunk)
		s.unclaimedBytes -= chunkBytes(c.Chunk)
		s.chunks.Delete(digest)
	}
}

// checkChunks returns an error unless each chunk of a spec is stored, or is among those sent along with
// it.
func (s *State) checkChunks(spec *model.JobSpec, along []*model.Chunk) error {
	var brought []*model.ChunkRef
	for _, c := range along {
		if err := c.Validate(); err != nil {
			return fmt.Errorf("%w: %w", ErrInvalid, err)
		}
		brought = append(brought, c.Ref())
	}
	for _, ref := range chunkRefs(spec) {
		c := s.Chunk(ref)
		stored := c != nil && len(c.Data) == int(ref.Size) && len(c.ItemEnds) == int(ref.Items)
		if !stored && !slices.ContainsFunc(brought, func(b *model.ChunkRef) bool { return proto.Equal(b, ref) }) {
			return fmt.Errorf("chunk %.6x of the job: %w; submit it again", ref.Digest, ErrNotFound)
		}
	}
	return nil
}
