package slurm

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/drover/drover/test/harness"
)

// A job gets all of its submitter's environment, tokens included, and others can read a job's status and record.
func TestEnvironmentStaysOutOfTheHistory(t *testing.T) {
	t.Parallel()
	const name, token = "a-name-for-all-to-see", "a-token-for-the-job-alone"
	c := harness.Start(t, harness.Config{Jobtrackers: 1, Trackers: 1})
	c.Spawn(exec.Command("env", "TOKEN="+token, c.CLI, "slurm", "sbatch", "--wait", "-J", name, "-o", "out", "--wrap", "echo $TOKEN")).Expect(0)
	if got, err := os.ReadFile(filepath.Join(c.Dir, "out")); string(got) != token+"\n" {
		t.Errorf("the job printed %q: %v", got, err)
	}

	status := c.Run("job", "status", "1", "--json")
	var record []byte
	harness.Eventually(t, func() error {
		files, err := filepath.Glob(filepath.Join(c.Jobtrackers[0].Data, "history/*/*/*.record"))
		if err != nil || len(files) != 1 {
			return fmt.Errorf("want one record, but have %q", files)
		}
		record, err = os.ReadFile(files[0])
		return err
	})
	const footerBytes = 16 // all before them is compressed
	record, err := zstd.DecodeTo(nil, record[:len(record)-footerBytes])
	harness.Must(t, err)
	for _, text := range []string{status, string(record)} {
		if !strings.Contains(text, name) || strings.Contains(text, token) {
			t.Errorf("want the job's name, and not its environment, in %q", text)
		}
	}
}
