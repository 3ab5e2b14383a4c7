package services_test

import (
	"crypto/rand"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/node/storage"
	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

func TestOutputDirOutlivesTheTrackersUntilTheRetention(t *testing.T) {
	for _, store := range []string{"HDFS", "S3"} {
		t.Run(store, func(t *testing.T) {
			base := os.Getenv("DROVER_TEST_" + store)
			if base == "" {
				t.Skipf("DROVER_TEST_%s is not set; make test-services starts a server and sets it", store)
			}
			t.Parallel()
			dir, err := storage.Open(strings.TrimSuffix(base, "/") + "/" + rand.Text())
			harness.Must(t, err)
			defer dir.Close()
			_, err = dir.Write(t.Context(), "other", func(io.Writer) error { return nil })
			harness.Must(t, err)

			c := harness.Start(t, harness.Config{Jobtrackers: 1, Trackers: 1})
			c.Set("output.dir=" + dir.URL(""))
			job := c.Submit("--array", "1-2", "--shell", "--", `seq 400000; seq 700000 >&2; echo {} >"$DROVER_OUT/f"`)
			stdout, log := c.Run("job", "output", job), c.Run("job", "logs", job, "2")
			harness.Kill(c.Trackers[0])
			c.Trackers[0].Wipe()

			if c.Run("job", "output", job, "--to", "fetched"); c.Run("job", "output", job) != stdout {
				t.Error("the stored stdout is not what the tracker had")
			}
			if c.Run("job", "logs", job, "2") != log || !strings.Contains(log, "bytes were dropped here") {
				t.Error("the stored log is not what the tracker had")
			}
			file, err := os.ReadFile(c.Dir + "/fetched/00002/f")
			harness.Must(t, err)
			scenario.ExpectEqual(t, "a file", string(file), "2\n")

			c.Set("output.retain=1s")
			scenario.WaitFor(t, "whether the store has the job's files", func() bool {
				entries, err := dir.Tree(t.Context(), "")
				return err != nil || slices.ContainsFunc(entries, func(e storage.Entry) bool { return !e.IsDir && strings.Contains(e.Name, job) })
			}, false)
		})
	}
}
