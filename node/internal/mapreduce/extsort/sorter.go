package extsort

import (
	"fmt"
	"io"
	"os"

	"github.com/cespare/xxhash/v2"
)

// A Sorter makes a map's output of any number of records. It spills its Buffer
// whenever that is full, and merges the spills in the end.
type Sorter struct {
	*Buffer
	config     Config
	partitions int
	files      scratch
	spills     []string // oldest first
}

// NewSorter returns an empty Sorter. The caller closes it.
func NewSorter(config Config, partitions int) (*Sorter, error) {
	s := &Sorter{config: config, partitions: partitions, files: scratch{dir: config.Dir}}
	var err error
	if s.Buffer, err = NewBuffer(config, partitions, s.spill); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Sorter) spill(partitions Partitions) error {
	path, err := s.files.write(func(file *os.File) error { return writeOutput(s.config, file, io.Discard, s.partitions, partitions) })
	s.spills = append(s.spills, path)
	return err
}

// Finish writes all records to an empty file, for Locate and Merge to read. Only
// Close may follow it.
//
// It returns a hash of the file, which is never 0. The same records in the same order give the same
// file, however often they were spilled.
func (s *Sorter) Finish(output *os.File) (digest uint64, err error) {
	hash := xxhash.New()
	if err := s.finish(output, hash); err != nil {
		return 0, err
	}
	return max(hash.Sum64(), 1), nil
}

func (s *Sorter) finish(output *os.File, digest io.Writer) error {
	if len(s.spills) == 0 {
		return writeOutput(s.config, output, digest, s.partitions, s.sorted)
	}
	if err := s.Flush(); err != nil {
		return err
	}
	s.Buffer.Close() // the budget is now the merge's
	spills, err := mergeDownTo(s.spills, s.config.width(), func(group []string) (string, error) {
		return s.files.write(func(file *os.File) error { return s.merge(group, file, io.Discard) })
	})
	if err != nil {
		return err
	}
	return s.merge(spills, output, digest)
}

// merge joins spills, partition by partition, and removes them.
func (s *Sorter) merge(spills []string, to *os.File, digest io.Writer) error {
	t := newTree(len(spills), s.config.Progress)
	files := make([]*os.File, len(spills))
	for i, path := range spills {
		file, err := os.Open(path)
		if err != nil {
			return diskError(err)
		}
		defer s.files.remove(path)
		defer file.Close()
		files[i] = file
		t.cursors[i].wrapError = func(err error) error { return diskError(fmt.Errorf("%s: %w", path, err)) }
	}
	return writeOutput(s.config, to, digest, s.partitions, func(yield func(int, Source) bool) {
		for partition := range s.partitions {
			if !yield(partition, func(sink Sink) error {
				for i, file := range files {
					offset, length, err := Locate(file, partition)
					if err != nil {
						return t.cursors[i].wrapError(err)
					}
					t.cursors[i].run.reset(file, offset, length)
				}
				return t.merge(sink)
			}) {
				return
			}
		}
	})
}

// Close frees the Sorter's memory and removes its spills.
func (s *Sorter) Close() {
	s.Buffer.Close()
	s.files.removeAll()
}
