//go:build browser

package browser_test

import (
	"crypto/rand"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/drover/drover/node/storage"
	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
	"github.com/drover/drover/test/ui"
)

func TestKillAndRetryWithOutputInS3(t *testing.T) {
	browser, bucket := findBrowser(t), os.Getenv("DROVER_TEST_S3")
	if bucket == "" {
		t.Skip("DROVER_TEST_S3 is not set; make test-services starts a server and sets it")
	}
	t.Parallel()
	dir, err := storage.Open(bucket + "/" + rand.Text())
	harness.Must(t, err)
	defer dir.Close()
	published := func() string {
		entries, err := dir.Tree(t.Context(), "out")
		harness.Must(t, err)
		var names []string
		for _, e := range entries {
			if !e.IsDir {
				names = append(names, path.Base(e.Name))
			}
		}
		slices.Sort(names)
		return strings.Join(names, " ")
	}

	s := scenario.NewScene(t, harness.Config{Jobtrackers: 1, Trackers: 1})
	s.StartAll()
	s.Set("output.dir=" + dir.URL("logs"))
	job := s.Submit(s.Sweep(3, "--max-running", "1", "--output", dir.URL("out"))...)
	served, b := ui.Start(t, s.Cluster, harness.Build(t)), openTab(t, browser)
	s.Gate.Admit(1)
	b.do(chromedp.Navigate(served.Base + served.WithToken("/jobs/"+job)))
	b.see("1 succeeded, 1 running")

	b.follow("#kill")
	b.follow(".buttons button", "1 succeeded, 2 killed", "Retry…")
	scenario.ExpectEqual(t, "what the killed job has published", published(), "part-00001")

	s.Gate.Admit(2)
	b.follow("#retry", "It publishes to "+dir.URL("out"))
	b.follow(".buttons button", "a retry of", "3 succeeded", "took")
	scenario.ExpectEqual(t, "what its retry has published", published(), "_SUCCESS part-00001 part-00002 part-00003")
	b.follow("#task-1 a", "it ran in "+job, "Download result 1")
	b.expectQuietConsole()
}
