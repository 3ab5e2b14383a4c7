package ui_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/node/jobspec"
	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

// countWords runs a MapReduce job whose mapper is a script, and returns its page's path.
func (s *site) countWords(name, script string, exit int) string {
	s.t.Helper()
	input, mapper := filepath.Join(s.Dir, name+".txt"), filepath.Join(s.Dir, name+".sh")
	harness.Must(s.t, os.WriteFile(input, []byte("a\nb\na\n"), 0o600))
	harness.Must(s.t, os.WriteFile(mapper, []byte(script), 0o600))
	job := strings.TrimSpace(s.Run("streaming", "-D", "mapred.map.tasks=1", "-D", "mapred.map.max.attempts=1", "-background",
		"-input", input, "-output", filepath.Join(s.Dir, name), "-mapper", "sh "+mapper, "-reducer", "uniq -c"))
	s.Go("job", "wait", job).Expect(exit)
	return "/jobs/" + job
}

func TestJobsAreListedSearchedAndRetired(t *testing.T) {
	t.Parallel()
	s := startSite(t, 0)
	s.expect("/", "Leader jt1", "Can still lose 0 jobtrackers", "No trackers yet", "No jobs yet", "drover run --array")

	var ids []string
	for i, c := 1, s.Client(); i <= 52; i++ {
		job := jobspec.New("true")
		job.Spec.Name = fmt.Sprintf("Batch-%c%c.v1", 'a'+i/26, 'a'+i%26)
		created, err := c.Submit(t.Context(), job, "")
		harness.Must(t, err)
		ids = append(ids, created.Job)
	}
	s.expect("/", "Batch-ca.v1 #52 · admin", ids[51]+" admin pending", "!No jobs yet")
	s.expect("/jobs", ids[51], ids[2], "!"+ids[1])
	s.expect(s.link("/jobs", "older"), ids[1], ids[0], "!"+ids[2], "!Older")
	s.expect(s.link("/jobs?state=pending", "older"), ids[1], ids[0], "!"+ids[2])
	s.expect("/jobs?q=batch-ab", ids[0], "!"+ids[1])
	s.expect("/jobs?q=2", ids[1], "!"+ids[0])
	s.expect("/jobs?q=2&user=ann", "No job matches")
	s.expect("/jobs?q=_005", ids[49], ids[51], "!"+ids[48])
	s.expect("/jobs?state=pending&q="+strings.ToUpper(ids[6][8:]), ids[6], "!"+ids[7])
	for _, search := range []string{"/jobs?q=1", "/jobs?q=1&state=pending"} { // which is in every name too
		s.expect(search, "Time Batch-ab.v1 #1 ", ids[51], ids[3], "!"+ids[2])
		s.expect(s.link(search, "older"), ids[2], ids[1], "!"+ids[0], "!"+ids[3])
	}

	s.expect("/jobs/1/kill", "Kill the job", "!healthy", "!warning") // it is never refreshed
	s.post("/jobs/x/kill", nil, http.StatusNotFound)
	s.Set("history.active=false") // before the job ends, from when its record may be written
	s.post("/jobs/1/kill", nil, http.StatusSeeOther)
	s.expect("/jobs/1", "Latest events")
	s.Set("retire.check=1s", "retire.after=1s")
	s.expect("/jobs?state=killed", ids[0], "!"+ids[1])
	s.await("/jobs?state=retired", ids[0], "!"+ids[1])
	s.expect("/jobs/1", "killed retired", "only its status is left", "!Retry…", "!Latest events")

	for _, path := range []string{"/none", "/jobs/99", "/jobs/x", "/jobs/2/tasks/2", "/jobs/2/tasks/m0", "/jobs/2/tasks/1?attempt=3", "/trackers/t9"} {
		s.expectCode(path, http.StatusNotFound, "Not found")
	}
	for _, path := range []string{"/jobs?state=x", "/jobs?before=x", "/jobs/2?from=-1", "/jobs/2?state=retired"} {
		s.expectCode(path, http.StatusBadRequest, "is not a")
	}
}

func TestAJobLeadsToItsTasksAndLogs(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	job := s.fail("--array", "101-130", "--retries", "1", "--shell", "--",
		`case {}:$DROVER_ATTEMPT in 103:0) echo flaky >&2; exit 3;; 10[78]:*) echo "no row {}" >&2; exit 4;; 130:*) seq 100000;; esac`)
	s.expect(job, "28 succeeded, 2 failed", "task 103, attempt 1: succeeded", "5 failed 3 reruns", "Task times 30 tasks",
		"2 tasks", "exited with status 4", "no row 107 2 like this: tasks 107 , 108", "array 101-130", "Launched 33", "125 succeeded", "!126 succeeded", "!sample")
	s.expect(s.link(job, "next"), "126 succeeded", "130 succeeded", "!125 succeeded", "!Next")
	s.expect(job+"?state=failed", "107 failed", "108 failed", "!101 succeeded")
	s.expect(job+"/tasks/103?attempt=0", "attempt 1 succeeded", "stderr of attempt 0 Download flaky")
	s.expect(job+"/tasks/130", "only its end", " 99999 100000", "! 50000 ")
	scenario.ExpectEqual(t, "the lines of the whole stdout", strings.Count(s.Get(job+"/tasks/130/stdout").Body, "\n"), 100_000)

	s.expect(job, "107 failed", "t1 the command exited with status 4")

	counted := s.countWords("counted", "cat", 0)
	s.expect(counted, "Maps 100%", "Reduces 100%", "Map times 1 task", "Reduce times 1 task", "Map input records 3", "reducer uniq -c")
	s.expect(counted+"/tasks/r0", "Task r0 succeeded")

	s.Trackers[0].Stop()
	s.expect(job+"/tasks/130", "it is on tracker t1")
}

func TestFailuresAreToldApartAndPagedThrough(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	job := s.fail("--array", "1-60", "--shell", "--", `[ {} = 30 ] && exit; case {} in
		[1-6]) echo {} | tr 1-6 a-f;; *) printf '10%%\r\033[31mno row {}\n\033[0m';; esac >&2; exit 1`)
	s.expect(job, "59 tasks", "no row 7 53 like this: tasks 7 , 8 , 9 ,", "16 and 43 more a task 1 b task 2", "d task 4 and 2 other last lines, in 2 tasks")
	why := strings.Join(strings.Fields(s.Run("job", "why", "1")), " ")
	if want := "no row 7 53 like this: tasks 7, 8, 9, 10, 11, 12, 13, 14, 15, 16 and 43 more a task 1 b task 2 c task 3 d task 4 and 2 other last lines, in 2 tasks"; !strings.Contains(why, want) {
		t.Errorf("job why lacks %q: %s", want, why)
	}

	first := job + "?state=failed"
	second := s.link(first, "next")
	third := s.link(second, "next")
	s.expect(first, "!Previous")
	s.expect(third, "Detail 52 failed", "!Next")
	scenario.ExpectEqual(t, "the page before the third", s.link(third, "previous"), second)
	scenario.ExpectEqual(t, "the page before the second", s.link(second, "previous"), first)

	typed := s.link(first+"&from=51", "previous")
	scenario.ExpectEqual(t, "the page before one whose URL was typed", typed, job+"?from=25&state=failed")
	scenario.ExpectEqual(t, "the page before that", s.link(typed, "previous"), first)
}

func TestARetiredJobSaysWhichCommandRetriesIt(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	script := filepath.Join(s.Dir, "work.sh")
	harness.Must(t, os.WriteFile(script, []byte("exit 1"), 0o600))
	shipped, plain := s.fail("--file", script, "--", "sh", "work.sh"), s.fail("--", "false")
	s.expect(shipped, "Retry…")

	s.Set(scenario.RetireAtOnce...)
	scenario.WaitRetired(t, s.Cluster)
	s.expect(plain, "Retry…", "!drover job retry")
	s.expect(shipped, "!Retry…")
	command := s.find(shipped, `<pre>drover (job retry \w+ --file PATH)</pre>`)
	s.expectCode(shipped+"/retry", http.StatusConflict, command)

	harness.Must(t, os.WriteFile(script, nil, 0o600))
	retry := strings.TrimSpace(s.Run(strings.Fields(strings.Replace(command, "PATH", script, 1))...))
	s.Run("job", "wait", retry)
	scenario.ExpectEqual(t, "where the job leads", s.link(shipped, "retried"), "/jobs/"+retry)
}

func TestASampleHoldsWhatWentWrongAndWhatRuns(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	// A sampled range is three pages of 1 MiB, so with long items the sample has only the first 50 tasks or so.
	items := filepath.Join(s.Dir, "items")
	harness.Must(t, os.WriteFile(items, []byte(strings.Repeat(strings.Repeat("x", 60_000)+"\n", 80)), 0o600))
	job := "/jobs/" + s.Submit("--each-line", items, "--retries", "1", "--shell", "--",
		`case {#}:$DROVER_ATTEMPT in 70:0 | 7[12]:*) exit 1;; 73:*) exec sleep 600;; esac`)

	for _, reader := range []*site{s, s.launch("--key", s.AddUser("val", identity.Viewer))} {
		reader.await(job, "77 succeeded, 2 failed, 1 running", "a sample of 58 of the 80 tasks", "It has 2 of the 2 that failed",
			"task 70, attempt 0: failed", "task 70, attempt 1: succeeded", "task 72, attempt 1: failed", "task 73 t1 running straggler", "!task 74,")
		reader.expect(job+"?state=running", "73 running")
	}
}

func TestARetryRunsOnceAndPublishes(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	mended, out := filepath.Join(s.Dir, "mended"), filepath.Join(s.Dir, "out")
	sweep := s.fail("--array", "1-2", "--output", out, "--shell", "--", "echo {}; [ {} = 1 ] || [ -e "+mended+" ]")
	counted := s.countWords("counted", "[ -e "+mended+" ] && cat", 1)
	harness.Must(t, os.WriteFile(mended, nil, 0o600))

	path := s.link(sweep, "retry")
	retry := s.post(path, nil, http.StatusSeeOther)
	s.await(retry, "Tasks 100%", "took", "a retry of", "task 2, attempt 0: succeeded", "!task 1, attempt", "from "+strings.TrimPrefix(sweep, "/jobs/"))
	scenario.ExpectEqual(t, "where the form leads once its job has published", s.post(path, nil, http.StatusSeeOther), retry)
	s.expect(sweep, "See its retry", "!Retry…")
	s.expectCode(retry+"/retry", http.StatusConflict, "only a job that failed")
	s.await(s.post(s.link(counted, "retry"), nil, http.StatusSeeOther), "Reduces 100%", "took")
	for _, published := range []string{"out/_SUCCESS", "counted/_SUCCESS"} {
		_, err := os.Stat(filepath.Join(s.Dir, published))
		harness.Must(t, err)
	}

	path = s.link(s.fail("--", "false"), "retry")
	var clicks sync.WaitGroup
	for range 4 {
		clicks.Go(func() { s.Send(http.MethodPost, s.WithToken(path), nil) })
	}
	clicks.Wait()
	scenario.ExpectEqual(t, "the jobs after four clicks at once", len(s.Jobs()), 6)
}

func TestADoubleClickOnKillKeepsTheResults(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	out := filepath.Join(s.Dir, "out")
	id := s.Submit("--array", "1-2", "--output", out, "--shell", "--", "echo {}; sleep 600 & [ {} = 1 ] || wait")
	job, next := "/jobs/"+id, "/jobs/"+s.Submit("--after", id, "--", "true")
	s.await(job, "1 succeeded")
	if runtime.GOOS == "linux" {
		s.expect(job+"/tasks/1", "Attempt 0 ended what the command left running: sleep")
	}
	s.Run("tracker", "drain", "t1") // so that nothing can publish
	s.post(job+"/kill", nil, http.StatusSeeOther)
	s.post(job+"/kill", nil, http.StatusSeeOther)
	s.expect(job, "running stopping", "!Kill…")
	s.expect("/jobs", "running stopping")
	s.expectCode(job+"/kill", http.StatusConflict, "--discard")

	s.Run("tracker", "resume", "t1")
	s.await(job, "Retry…", "!stopping")
	_, err := os.Stat(filepath.Join(out, "part-00001"))
	harness.Must(t, err)
	s.expect(next, "first `drover job retry "+id, "!Retry…")
	s.expectCode(next+"/retry", http.StatusConflict, "first `drover job retry "+id)
	s.post(job+"/retry", nil, http.StatusSeeOther)
	s.await(next, "Retry…")
}

func TestAPipelinesPagesLinkItsJobs(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	first := s.Submit("--array", "1-2", "--comment", "<i>for Ann</i>", "--env", "PASSWORD=hunter{}", "--shell", "--", "[ {} = 2 ] && sleep 600")
	second := s.Submit("--array", "1-2", "--after-each", first, "--", "true")
	third := s.Submit("--after", second, "--", "true")

	s.await("/jobs/"+second, "1 skipped, 1 waiting", "after each "+first, "dependents "+third+" pending", "1 skipped skipped: task 1 of "+first)
	s.expect("/jobs/"+second+"/tasks/1", "It was skipped, because the same task of "+first)
	s.expect("/jobs/"+first, "<i>for Ann</i>", "variables PASSWORD", "!hunter")
	s.await("/jobs/"+first+"/tasks/2", "iB ") // the memory of the running attempt
	s.expect("/jobs/"+first+"/kill", "also kills "+third, "skips waiting tasks of "+second)

	s.Run("job", "requeue", first)
	s.await("/jobs/"+first, "task 2, attempt 0: requeued", "1 requeued")
	s.Run("job", "kill", first)
	retry := strings.TrimSpace(s.Run("job", "retry", first))
	s.expect("/jobs/"+first, "retried by "+retry)
}

func TestAJobThatHasLostResultsCanBeRetried(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	job := s.Submit("--", "seq", "5000")
	s.Run("job", "wait", job)
	s.expect("/jobs/"+job, "!Retry…")

	tracker := s.Trackers[0]
	tracker.Stop()
	tracker.Wipe()
	tracker.Start()
	s = s.launch() // the first UI keeps what it has read of an ended job for a minute
	s.await("/jobs/"+job, "Retry…", "No tracker or store has the stdout or files of task 1.")
	retry := s.post(s.link("/jobs/"+job, "retry"), nil, http.StatusSeeOther)
	s.await(retry, "task 1, attempt 0: succeeded")
}
