package base

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"

	"github.com/drover/drover/cluster/pkg/fileutil"
	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
)

// userDir is Drover's folder within one of the user's XDG base directories.
func userDir(variable, underHome string) (string, error) {
	if base := os.Getenv(variable); filepath.IsAbs(base) {
		return filepath.Join(base, "drover"), nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, underHome, "drover"), err
}

// StateDir is where `drover dev` keeps its files.
func StateDir() (string, error) { return userDir("XDG_STATE_HOME", ".local/state") }

// ConfigDir is where a login is saved.
func ConfigDir() (string, error) { return userDir("XDG_CONFIG_HOME", ".config") }

// RequireFile refuses all but a regular file, or a link to one.
func RequireFile(path string) error {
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

// A saved login is these two files in ConfigDir. The user is logged in while the first exists.
const (
	LoginAddrsFile = "addresses"
	LoginKeyFile   = "login.key"
)

// SaveLogin saves the addresses and a copy of the key, and returns the folder that holds them.
func SaveLogin(e Endpoint) (dir string, err error) {
	key, err := os.ReadFile(string(e.KeyFile))
	if err != nil {
		return "", err
	}
	if dir, err = ConfigDir(); err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	write := func(name string, content []byte) error {
		return renameio.WriteFile(filepath.Join(dir, name), content, 0o600, renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o600))
	}
	if err := write(LoginKeyFile, key); err != nil {
		return "", err
	}
	return dir, write(LoginAddrsFile, []byte(e.Addrs.String()+"\n"))
}

// SavedLogin returns what SaveLogin saved, or the zero Endpoint if the user is not logged in.
func SavedLogin() (e Endpoint, err error) {
	dir, err := ConfigDir()
	if err != nil {
		return e, nil // with no home, there is nowhere to have saved one
	}
	path := filepath.Join(dir, LoginAddrsFile)
	addrs, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return e, nil
	} else if err == nil {
		err = e.Addrs.Set(strings.TrimPrefix(string(addrs), "\ufeff"))
	}
	if err != nil {
		return e, fmt.Errorf("cannot use the login saved in %s: %w; run `drover login` again, or `drover logout`", path, fileutil.WithoutPath(err))
	}
	e.KeyFile = flagvalue.NonEmpty(filepath.Join(dir, LoginKeyFile))
	return e, nil
}
