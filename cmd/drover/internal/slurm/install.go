package slurm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/drover/drover/cmd/drover/internal/slurm/batch"
)

// Install makes in dir a link to program for each command. It replaces links to a drover, and nothing else: if a
// name is taken, it makes none.
func Install(dir, program string) error {
	for _, name := range batch.Commands {
		path := filepath.Join(dir, name)
		target, _ := os.Readlink(path) // it is "" for all but a link
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) || target == program || filepath.Base(target) == "drover" {
			continue
		} else if err != nil {
			return fmt.Errorf("%w; give a folder that you can write in", err)
		}
		return fmt.Errorf("%s exists, and is no link to drover; give a folder of its own, such as ~/drover-slurm", path)
	}
	err := os.MkdirAll(dir, 0o777)
	for _, name := range batch.Commands {
		if err == nil {
			err = renameio.Symlink(program, filepath.Join(dir, name))
		}
	}
	if err != nil {
		return fmt.Errorf("%w; give a folder that you can write in", err)
	}
	return nil
}
