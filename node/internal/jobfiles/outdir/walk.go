package outdir

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
)

// Walk visits the files, folders and links that a task has left, in no order but that a
// folder comes before its contents. It follows no link, and passes over sockets, pipes and
// devices, which hold nothing. Its memory does not grow with the size of a folder.
func Walk(files *os.Root, visit func(name string, info fs.FileInfo) error) error {
	return walk(files, ".", visit)
}

func walk(files *os.Root, folder string, visit func(string, fs.FileInfo) error) error {
	dir, err := files.Open(folder)
	if err != nil {
		return err
	}
	defer dir.Close()
	for {
		names, err := dir.Readdirnames(256)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, name := range names {
			name = path.Join(folder, name)
			info, err := files.Lstat(name)
			if err == nil && info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) == 0 {
				err = visit(name, info)
			}
			if err == nil && info.IsDir() {
				err = walk(files, name, visit)
			}
			if err != nil {
				return err
			}
		}
	}
}
