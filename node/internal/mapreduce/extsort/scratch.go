package extsort

import "os"

// A scratch keeps track of temporary files.
type scratch struct {
	dir   string
	paths map[string]bool
}

// write makes a file, has it filled, and returns its path.
func (s *scratch) write(fill func(*os.File) error) (string, error) {
	file, err := os.CreateTemp(s.dir, "spill-")
	if err != nil {
		return "", diskError(err)
	}
	if s.paths == nil {
		s.paths = map[string]bool{}
	}
	s.paths[file.Name()] = true
	if err := fill(file); err != nil {
		file.Close()
		return "", err
	}
	return file.Name(), diskError(file.Close())
}

// remove removes a file if it is one of these. If it cannot, only space is lost.
func (s *scratch) remove(path string) {
	if s.paths[path] {
		delete(s.paths, path)
		_ = os.Remove(path)
	}
}

func (s *scratch) removeAll() {
	for path := range s.paths {
		s.remove(path)
	}
}
