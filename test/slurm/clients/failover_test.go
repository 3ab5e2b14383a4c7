package clients

import (
	"os"
	"testing"

	"github.com/drover/drover/test/harness"
)

func TestSnakemakeOutlastsTheLeader(t *testing.T) {
	s := newSite(t, 3)
	s.startDrover()
	snakefile, err := os.ReadFile("testdata/Snakefile")
	harness.Must(t, err)
	s.write("Snakefile", string(snakefile))
	s.write("runs", "")

	// Two rules end as the leader dies, and three are yet to be submitted.
	workflow := s.sh("snakemake --slurm --jobs 2 --max-status-checks-per-second 1 || { touch failed; exit 1; }")
	s.finish(s.sh(`until [ $(wc -l <runs) = 2 ] || [ -e failed ]; do sleep 0.1; done`))
	harness.Kill(s.Leader())
	s.write("go", "")
	s.finish(workflow)

	const want = "a\nb\nc\nd\n" + "a ann\nb ann\nc ann\nd ann\nwhole ann\n"
	if got := s.finish(s.sh("cat whole; sort runs")); got != want {
		t.Errorf("the result and the runs are:\n%swant:\n%s", got, want)
	}
	jobs := s.Jobs()
	if len(jobs) != 5 {
		t.Errorf("five rules made %d jobs: %+v", len(jobs), jobs)
	}
	for _, job := range jobs {
		if tasks := s.Tasks(job.ID); job.State != "SUCCEEDED" || len(tasks[0].Attempts) != 1 {
			t.Errorf("want job %s to have succeeded at its first attempt, but it is %s, with %+v", job.ID, job.State, tasks)
		}
	}
}
