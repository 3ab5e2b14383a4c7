package runcmd

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/slurm/syntax"
)

// refuseSbatchScript refuses a command that runs a script with #SBATCH lines, whose options the job would not have.
func (f *jobFlags) refuseSbatchScript(command []string) error {
	const advice = "has #SBATCH lines, which this command does not read\n  to honour them:  drover slurm sbatch %s\n  to run it without them, give --ignore-sbatch"
	if f.ignoreSbatch {
		return nil
	}
	if f.shell {
		if syntax.HasDirectives([]byte(command[0])) {
			return fmt.Errorf("the script of --shell "+advice, "FILE")
		}
		command = strings.Fields(command[0])
	}
	if path := f.scriptOf(command); syntax.HasDirectives(startOf(path)) {
		return fmt.Errorf("%s "+advice, path, present.ShellWord(path))
	}
	return nil
}

// scriptOf returns the path on this machine of the program that a command runs, or of the script that it hands to an
// interpreter.
func (f *jobFlags) scriptOf(command []string) string {
	if len(command) == 0 {
		return ""
	}
	name := command[0]
	if interpreter := strings.TrimRight(filepath.Base(name), "0123456789."); slices.Contains([]string{"sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "python", "perl", "Rscript"}, interpreter) {
		if i := slices.IndexFunc(command[1:], func(arg string) bool { return !strings.HasPrefix(arg, "-") }); i >= 0 {
			name = command[1+i]
		}
	} else if !strings.Contains(name, "/") {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	if filepath.IsAbs(name) {
		return name
	}
	top, below, _ := strings.Cut(filepath.Clean(name), "/")
	for _, shipped := range f.files {
		if filepath.Base(shipped) == top {
			return filepath.Join(shipped, below)
		}
	}
	return filepath.Join(string(f.cwd), name)
}

// startOf returns the first bytes of a regular file, or nothing if that cannot be read.
func startOf(path string) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, 64<<10))
	return start
}
