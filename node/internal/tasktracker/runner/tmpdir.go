package runner

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// maxTMPDIR leaves room for the sockets that programs make in it. A socket's path has at most 104
// bytes, of which Python's multiprocessing adds 32.
const maxTMPDIR = 64

// shortLink is where a runner puts a link to its folder, if that has a long path.
func shortLink(runnerDir string) string { return "/tmp/drover-" + filepath.Base(runnerDir) }

// shortPath returns a path of at most maxTMPDIR bytes for a folder within a runner's own. If
// that takes a link in /tmp and none can be made, it returns the long path.
func shortPath(path, runnerDir string) string {
	if len(path) <= maxTMPDIR {
		return path
	}
	// This is done for each command, since /tmp gets cleaned. Anyone could have taken the name first.
	link := shortLink(runnerDir)
	_ = os.Symlink(runnerDir, link)
	info, err := os.Lstat(link)
	if target, _ := os.Readlink(link); err != nil || target != runnerDir || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return path
	}
	return link + strings.TrimPrefix(path, runnerDir)
}
