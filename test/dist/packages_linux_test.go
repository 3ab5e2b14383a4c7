package dist

import (
	"debug/elf"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/test/harness"
)

// debFile returns the path of this machine's .deb.
func debFile(t *testing.T) string {
	t.Helper()
	found, err := fs.Glob(os.DirFS(distFolder(t)), "drover_*_"+runtime.GOARCH+".deb")
	if err != nil || len(found) != 1 {
		t.Fatalf("want one .deb for %s in %s, got %q (%v)", runtime.GOARCH, distFolder(t), found, err)
	}
	return filepath.Join(distFolder(t), found[0])
}

func TestPackages(t *testing.T) {
	dist, deb := distFolder(t), debFile(t)
	t.Parallel()
	version := strings.Split(filepath.Base(deb), "_")[1]
	folder := "drover_" + version + "_linux_" + runtime.GOARCH
	archive := folder + ".tar.gz"

	checked := run(t, dist, "env", "LC_ALL=C", "sha256sum", "--check", "--strict", "checksums.txt")
	for _, file := range []string{archive, filepath.Base(deb)} {
		if !strings.Contains(checked, file+": OK") {
			t.Errorf("checksums.txt lacks %s", file)
		}
	}

	t.Run("archive", func(t *testing.T) {
		dir := t.TempDir()
		listing := run(t, dir, "tar", "-xzvv", "--numeric-owner", "-f", filepath.Join(dist, archive))
		checkOwners(t, listing, "0/0")
		expect(t, "its top level", run(t, dir, "ls"), folder)
		checkBinary(t, filepath.Join(dir, folder, "drover"), version)
		checkFiles(t, filepath.Join(dir, folder), map[string]string{
			"README.md":               "# Drover",
			"CHANGELOG.md":            "## Upgrading",
			"NOTICES.txt":             "Mozilla Public License",
			"docs/deploy.md":          "drover init",
			"completions/drover.bash": "complete ",
			"deploy/systemd/drover-jobtracker.service": "ExecStart=",
			"deploy/systemd/setup.sh":                  "useradd",
			alerts:                                     "DroverNoLeader",
		})
	})

	t.Run("deb", func(t *testing.T) {
		dir := t.TempDir()
		checkOwners(t, run(t, dir, "dpkg-deb", "--contents", deb), "root/root")
		run(t, dir, "dpkg-deb", "--raw-extract", deb, ".")
		checkBinary(t, filepath.Join(dir, "usr/bin/drover"), version)
		checkFiles(t, dir, map[string]string{
			"DEBIAN/control":   "Version: " + strings.ReplaceAll(version, "-", "~") + "\n",
			"DEBIAN/conffiles": "/etc/drover/jobtracker.env\n/etc/drover/tasktracker.env\n",

			"usr/share/bash-completion/completions/drover":    "complete ",
			"usr/share/zsh/vendor-completions/_drover":        "#compdef drover",
			"usr/share/fish/vendor_completions.d/drover.fish": "complete -c drover",
			"usr/share/doc/drover/docs/deploy.md":             "drover init",
		})
	})
}

// checkOwners reads a listing in tar's long form.
func checkOwners(t *testing.T, listing, root string) {
	t.Helper()
	for line := range strings.Lines(listing) {
		fields := strings.Fields(line)
		if mode := fields[0][1:]; fields[1] != root || mode != "rwxr-xr-x" && mode != "rw-r--r--" {
			t.Errorf("a file should be root's to write, and everyone's to read: %s", line)
		}
	}
}

func checkBinary(t *testing.T, path, version string) {
	t.Helper()
	binary, err := elf.Open(path)
	harness.Must(t, err)
	defer binary.Close()
	if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the binary is not static")
	}
	expect(t, "its version", strings.Fields(run(t, ".", path, "version"))[1], version)
}

func checkFiles(t *testing.T, dir string, holds map[string]string) {
	t.Helper()
	for name, text := range holds {
		if !strings.Contains(read(t, filepath.Join(dir, name)), text) {
			t.Errorf("%s lacks %q", name, text)
		}
	}
}

func TestVersionsRiseWithTheCommits(t *testing.T) {
	distFolder(t)
	t.Parallel()
	repo, script := t.TempDir(), source(t, "deploy/package/version.sh")
	const isolated = `export GIT_CONFIG_GLOBAL=/dev/null EMAIL=test@example.com GIT_AUTHOR_NAME=test GIT_COMMITTER_NAME=test; `
	last := "0"
	for _, step := range []struct{ change, want string }{
		{"touch file", "0.0.0"},
		{"git init -q && git add file && git commit -qm one", "0.0.0+1.gHASH"},
		{"git tag v1.2.0-rc1", "1.2.0-rc1"},
		{"git commit -qm two --allow-empty && git tag v1.2.0", "1.2.0"},
		{"echo >file", "1.2.0+0.gHASH.dirty"},
		{"git commit -qam three && git tag nightly", "1.2.0+1.gHASH"},
	} {
		hash := run(t, repo, "sh", "-ec", isolated+step.change+"; git rev-parse --short HEAD || true")
		got := run(t, repo, script)
		expect(t, "the version after "+step.change, got, strings.Replace(step.want, "HASH", hash, 1))
		debian := strings.ReplaceAll(got, "-", "~")
		run(t, repo, "dpkg", "--compare-versions", last, "lt", debian)
		last = debian
	}
}

func TestBadSettingsBuildNothing(t *testing.T) {
	for _, setting := range []string{"VERSION=v1.0", "VERSION=1_0", "PLATFORMS=linux", "PLATFORMS=linux/amd64,linux/arm64", "PLATFORMS="} {
		out := filepath.Join(t.TempDir(), "dist")
		said, err := exec.CommandContext(t.Context(), "make", "-C", source(t, "."), "dist", "DIST="+out, setting).CombinedOutput()
		if name, _, _ := strings.Cut(setting, "="); err == nil || !strings.Contains(string(said), name) {
			t.Errorf("%s: want a refusal that names it, got %v:\n%s", setting, err, said)
		}
		if _, err := os.Stat(out); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: the folder was made", setting)
		}
	}
}
