package attach

import (
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
)

// Shared holds the files that an attempt has in common with others, and tells whether any task has changed one.
//
// A file's metadata cannot tell that. A task can restore its size and modification time, and its ctime changes
// whenever any attempt's link is made or removed. So each attempt has a read lease on each file that it shares.
// The kernel then holds up whoever opens the file for writing, and sends SIGIO, until all leases are released.
//
// A nil Shared has no files.
type Shared struct {
	dir    string
	breaks chan os.Signal
	files  []entry

	mu sync.Mutex
	// leases has one for each of the files, until they are released.
	leases []lease
	// written names the file that was opened for writing, if one was.
	written string
}

// linkFiles links the files into cwd, in their order, for as long as it can get leases on them.
func linkFiles(dir, cwd string, files []entry) (_ *Shared, err error) {
	s := &Shared{dir: dir, breaks: make(chan os.Signal, 1)}
	signal.Notify(s.breaks, syscall.SIGIO)
	for _, f := range files[:min(len(files), maxLeases())] {
		lease, ok := takeLease(filepath.Join(dir, f.name))
		if !ok {
			break
		}
		s.files, s.leases = append(s.files, f), append(s.leases, lease)
		if err = os.Link(filepath.Join(dir, f.name), filepath.Join(cwd, f.name)); err != nil {
			break
		}
	}
	go func() {
		for range s.breaks {
			s.checkLeases()
		}
	}()
	return s, err
}

// checkLeases lets a waiting writer go on. It first removes the folder's digest,
// so that no later attempt gets the file.
func (s *Shared) checkLeases() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, lease := range s.leases {
		if lease.isBroken() {
			s.written = s.files[i].name
			_ = os.Remove(s.dir + digestSuffix) // another attempt's runner may have been first
			s.releaseLeases()
			break
		}
	}
}

func (s *Shared) releaseLeases() {
	for _, lease := range s.leases {
		lease.release()
	}
	s.leases = nil
}

// Written returns the name of a file that has been opened for writing, or "". Unlike Changed it costs next to nothing.
func (s *Shared) Written() string {
	if s == nil {
		return ""
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.written
}

// Changed returns the name of a file that has been opened for writing, emptied or touched, or that its owner may no longer
// read or execute, or "" if there is none. An added permission, as from chmod +x, spoils no attempt's result.
func (s *Shared) Changed() string {
	if s == nil {
		return ""
	}
	s.checkLeases()
	if name := s.Written(); name != "" {
		return name
	}
	for _, f := range s.files {
		// The attempt may have removed or replaced its own link, so we look in the sealed folder.
		if now, err := os.Lstat(filepath.Join(s.dir, f.name)); err != nil || !f.isUsableAs(now) {
			return f.name
		}
	}
	return ""
}

// isUsableAs compares sizes, since O_TRUNC empties a file even if it is opened only for reading, which breaks no lease.
func (f entry) isUsableAs(now fs.FileInfo) bool {
	return now.Size() == f.Size() && now.ModTime().Equal(f.ModTime()) && f.Mode()&^now.Mode()&ownerBits == 0
}

// Close must be called once the attempt has ended.
func (s *Shared) Close() {
	if s == nil {
		return
	}
	signal.Stop(s.breaks)
	close(s.breaks)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.releaseLeases()
}
