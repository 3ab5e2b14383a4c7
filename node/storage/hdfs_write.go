package storage

import (
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/colinmarc/hdfs/v2"
)

// pipelineTries bounds how many pipelines may fail to open for one block, since a client that can
// reach no datanode would otherwise try all of a large cluster.
const pipelineTries = 6

// An hdfsWriter writes one file, block by block.
//
// If a datanode fails in the middle of a block, the write fails. The library's DatanodeRecovery is
// no cure: it never tells the namenode of the new pipeline.
type hdfsWriter struct {
	client *hdfsClient
	name   string
	file   *hdfs.FileWriter
}

// writeFile creates a file, writes all of r to the datanodes' disks, and closes the file.
func (c *hdfsClient) writeFile(name string, perm fs.FileMode, r io.Reader) error {
	defaults, err := c.ServerDefaults()
	if err != nil {
		return err
	}
	file, err := c.CreateFile(name, defaults.Replication, defaults.BlockSize, perm)
	if err != nil {
		return err
	}
	// The library would write an erasure-coded file as if it were replicated, and nobody could read it.
	if info, err := c.Stat(name); err != nil {
		return err
	} else if isErasureCoded(info) {
		return kindError{errors.ErrUnsupported, "its folder is erasure-coded, which Drover cannot write; choose a folder that is replicated, as after hdfs ec -setPolicy -replicate"}
	}
	w := &hdfsWriter{c, name, file}
	if err := w.fill(r, defaults.BlockSize); err != nil {
		_ = w.file.Abandon() // ends the writer's goroutines
		return err
	}
	return nil
}

func (w *hdfsWriter) fill(r io.Reader, blockSize int64) error {
	for first := make([]byte, 1); ; {
		if _, err := io.ReadFull(r, first); err == io.EOF {
			return w.file.Close()
		} else if err != nil {
			return err
		}
		if err := w.beginBlock(first); err != nil {
			return err
		}
		if err := copyPooled(w.file, io.LimitReader(r, blockSize-1)); err != nil {
			return err
		}
		if err := w.file.Sync(); err != nil { // covers only this block
			return err
		}
	}
}

// beginBlock writes the first byte of a block, at which the library asks the namenode for a pipeline
// and opens it. If a datanode fails then, it asks again without that one.
func (w *hdfsWriter) beginBlock(first []byte) error {
	placement := &w.client.placement
	var failure error // of the last pipeline
	for range pipelineTries {
		placement.pipeline = nil
		switch _, err := w.file.Write(first); {
		case err == nil:
			return nil
		case placement.pipeline != nil:
			failure = fmt.Errorf("datanode %s: %w", placement.excludeFailed(), err)
		case failure != nil: // most likely, the namenode has no other datanode
			return fmt.Errorf("%w; then %w", failure, err)
		default: // the block before has failed, or the namenode refuses
			return err
		}
		if err := w.reopen(); err != nil {
			return err
		}
	}
	return failure
}

// reopen drops the newest block, which is empty, and replaces the library's writer, which is of no
// use after a failure.
func (w *hdfsWriter) reopen() error {
	if err := w.file.Abandon(); err != nil {
		return err
	}
	if _, err := w.client.RecoverLease(w.name); err != nil { // closes the file
		return err
	}
	file, err := w.client.Append(w.name)
	if err == nil {
		w.file = file
	}
	return err
}
