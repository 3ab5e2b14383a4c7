package streaming

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// findProgram looks in the working directory, where it makes the program executable,
// and then on env's PATH.
func findProgram(name string, env []string) (string, error) {
	if info, err := os.Stat(name); err == nil && !info.IsDir() {
		if !filepath.IsAbs(name) && unix.Access(name, unix.X_OK) != nil {
			_ = os.Chmod(name, info.Mode()|0o111) // if it fails, so does the start
		}
		return filepath.Abs(name)
	}
	if strings.Contains(name, "/") {
		return "", errors.New("there is no such file: ship it with -files")
	}
	path := "/usr/bin:/bin"
	for _, variable := range env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			path = value
		}
	}
	for _, dir := range filepath.SplitList(path) {
		program := filepath.Join(dir, name)
		if info, err := os.Stat(program); err == nil && !info.IsDir() && unix.Access(program, unix.X_OK) == nil {
			return filepath.Abs(program)
		}
	}
	return "", errors.New("the program is not found in the task's directory or on its PATH: ship it with -files, or install it")
}
