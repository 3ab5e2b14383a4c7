package dist

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"mvdan.cc/sh/v3/syntax"

	"github.com/drover/drover/test/harness"
)

// boot hides the host's /etc, /usr and /var under layers that vanish afterwards, and
// its systemd altogether.
const boot = `
mount --make-rprivate /
mount -t proc proc /proc
mount -t tmpfs -o mode=755 tmpfs /run
for dir in etc usr var; do
	mkdir -p /run/layers/$dir/{upper,work}
	mount -t overlay -o lowerdir=/$dir,upperdir=/run/layers/$dir/upper,workdir=/run/layers/$dir/work overlay /$dir
done
ip link set lo up
cd /run
`

// onNewMachine runs a bash script as root, with no network but its own loopback, and
// returns its stdout. No process outlives it. $DEB names the package.
func onNewMachine(t *testing.T, script string) string {
	t.Helper()
	deb := debFile(t)
	if os.Geteuid() != 0 {
		t.Fatal("this test makes namespaces, and so needs root")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*harness.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", boot+script)
	cmd.Env = []string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "DEB=" + deb}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWNET | syscall.CLONE_NEWPID,
		Pdeathsig:  syscall.SIGKILL,
	}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v\nstdout:\n%s\nstderr:\n%s", err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout))
}

// shellWords quotes each word for bash.
func shellWords(t *testing.T, words ...string) string {
	t.Helper()
	quoted := make([]string, len(words))
	for i, word := range words {
		var err error
		quoted[i], err = syntax.Quote(word, syntax.LangBash)
		harness.Must(t, err)
	}
	return strings.Join(quoted, " ")
}
