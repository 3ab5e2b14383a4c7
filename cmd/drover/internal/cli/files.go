package cli

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/drover/drover/cluster/pkg/fileutil"
)

// userDir is Drover's folder within one of the user's XDG base directories.
func userDir(variable, underHome string) (string, error) {
	if base := os.Getenv(variable); filepath.IsAbs(base) {
		return filepath.Join(base, "drover"), nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, underHome, "drover"), err
}

func stateDir() (string, error)  { return userDir("XDG_STATE_HOME", ".local/state") }
func configDir() (string, error) { return userDir("XDG_CONFIG_HOME", ".config") }

// requireFile refuses all but a regular file, or a link to one.
func requireFile(path string) error {
	switch info, err := os.Stat(path); {
	case err != nil:
		return fmt.Errorf("%s: %w", path, fileutil.WithoutPath(err))
	case info.IsDir():
		return fmt.Errorf("%s is a folder; name a file", path)
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is a pipe, a socket or a device; name an ordinary file", path)
	default:
		return nil
	}
}
