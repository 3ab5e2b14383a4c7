package launch

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/node"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
	"github.com/drover/drover/node/jobspec"
	"github.com/drover/drover/node/jobspec/streamjob"
	"github.com/drover/drover/node/lifecycle"
)

// TestMain lets a local cluster use this program as its runner.
func TestMain(m *testing.M) {
	if code, isRunner := node.RunnerMain(os.Args); isRunner {
		os.Exit(code)
	}
	m.Run()
}

// A submit whose answer is lost is made again, and then meets the job that it created.
func TestRepeatedSubmitKeepsOnlyItsJobsOutput(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, dir, hooks := t.Context(), t.TempDir(), lifecycle.NewHooks(hclog.NewNullLogger())
	t.Cleanup(func() { must(hooks.Run()) })
	local, err := node.StartLocal(ctx, node.LocalConfig{Throwaway: true}, hooks)
	must(err)
	key, err := identity.Load(local.KeyFile)
	must(err)
	conn, err := client.New(client.Config{Addrs: []string{local.Addr()}, Key: key})
	must(err)
	defer conn.Close()
	_, err = conn.Drain(ctx, &api.DrainTrackersRequest{Name: "local"}) // so that the job waits
	must(err)

	line, err := streamjob.Parse([]string{"-fs", "file:///", "-input", dir, "-output", dir + "/_out", "-mapper", "cat"})
	must(err)
	claim := func() *jobspec.Job {
		job, err := line.Job(ctx)
		must(err)
		must(job.ClaimOutput(ctx, line.Output))
		return job
	}
	own, later := claim(), claim()
	for _, job := range []*jobspec.Job{own, own, later} {
		_, err := Launcher{Client: conn, Warn: must}.Submit(ctx, job, "", "k")
		must(err)
	}
	left, err := filepath.Glob(dir + "/_out/_temporary/*")
	if err != nil || len(left) != 1 || filepath.Base(left[0]) != own.Spec.Output.Staging {
		t.Errorf("the staging folders are %q, want only %s: %v", left, own.Spec.Output.Staging, err)
	}
}
