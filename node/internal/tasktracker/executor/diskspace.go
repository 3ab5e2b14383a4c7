package executor

import (
	"archive/tar"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/drover/drover/fsm/model"
)

// A diskNeed is the free disk space that an attempt needs for its job's shipped files. The zero
// value needs none.
type diskNeed struct {
	job   *job
	bytes uint64
}

// diskNeedOf estimates a job's diskNeed. archive is nil if it has yet to be fetched.
func diskNeedOf(j *job, archive io.ReaderAt) diskNeed {
	if !j.shipsFiles() {
		return diskNeed{}
	}
	var size uint64
	for _, ref := range j.spec.GetFiles() {
		size += uint64(ref.GetSize())
	}
	if archive == nil {
		return diskNeed{j, 2 * size} // the archive, and a copy unpacked
	}
	// Small files take far more room on disk than in the archive.
	const block = 4096
	d := diskNeed{job: j}
	for entries := tar.NewReader(io.NewSectionReader(archive, 0, int64(size))); ; {
		header, err := entries.Next()
		if err != nil {
			return d
		}
		d.bytes += uint64(min(max(header.Size, 0), model.MaxFilesBytes)/block+1) * block
	}
}

// checkDisk fails if the disk has less free space than d, unless d's job has been removed.
func (e *Executor) checkDisk(d diskNeed) error {
	if d.job == nil || d.job.removed.Load() {
		return nil
	}
	var disk unix.Statfs_t
	if unix.Statfs(e.dir.Name(), &disk) != nil {
		return nil // the probe will give a better error
	}
	if free := disk.Bavail * uint64(disk.Bsize); free < d.bytes {
		return fmt.Errorf("no space left for the files of %s: they need %s in %s, which has %s free; make room, or kill the job",
			d.job.id, humanize.IBytes(d.bytes), e.dir.Name(), humanize.IBytes(free))
	}
	return nil
}
