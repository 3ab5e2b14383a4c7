package failover_test

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/node/client"
	"github.com/drover/drover/node/jobspec"
	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

func fileURL(path string) string { return (&url.URL{Scheme: "file", Path: path}).String() }

// onEachStore runs a test with each history.dir that needs no server.
func onEachStore(t *testing.T, test func(t *testing.T, historyDir string)) {
	t.Parallel()
	t.Run("built-in", func(t *testing.T) { test(t, "") })
	t.Run("file", func(t *testing.T) { test(t, fileURL(t.TempDir())) })
}

// expectFromHistory requires a leader to give, from its history, the results of jobs
// of one task.
func (s *scene) expectFromHistory(leader *harness.Node, jobs ...string) {
	s.t.Helper()
	for _, job := range jobs {
		scenario.ExpectEqual(s.t, "the source of "+job, s.Job(job).Source, "history")
		s.ExpectResults(s.Go("job", "output", job), 1)
	}
	scenario.ExpectEqual(s.t, "the leader that answered", s.Leader().Name, leader.Name)
}

// waitForRecords waits until each jobtracker has so many on its own disk.
func (s *scene) waitForRecords(count int) {
	s.t.Helper()
	for _, n := range s.Jobtrackers {
		scenario.WaitFor(s.t, "the records on "+n.Name, n.Records, count)
	}
}

// expectEvent waits for the cluster's only event of a kind, and requires its message
// to hold some texts.
func (s *scene) expectEvent(kind, by string, texts ...string) harness.Event {
	s.t.Helper()
	var events []harness.Event
	scenario.WaitFor(s.t, "the number of events "+kind, func() int { events = s.Events(kind); return len(events) }, 1)
	scenario.ExpectEqual(s.t, "who caused "+kind, events[0].By, by)
	expectText(s.t, events[0].Message, texts...)
	return events[0]
}

func TestRetiredJobIsReadBackWhole(t *testing.T) {
	onEachStore(t, func(t *testing.T, historyDir string) {
		t.Parallel()
		scenario.RetiredJobIsReadBackWhole(t, historyDir)
	})
}

func TestJobtrackerFetchesWhatWasRetiredWithoutIt(t *testing.T) {
	s := startScene(t, 1)
	s.Set(scenario.RetireAtOnce...)
	leader, absent := s.Leader(), s.Followers()[0]
	harness.Kill(absent)
	jobs := []string{s.RunToEnd(1), s.RunToEnd(1)}
	scenario.WaitRetired(t, s.Cluster)

	// The old leader goes before the absent one is back, which leaves one copy.
	harness.Kill(leader)
	absent.Start()
	harness.Eventually(t, func() error {
		if result := s.Go("cluster", "transfer", absent.Name).Wait(); result.Code != 0 {
			return fmt.Errorf("it has not caught up: %s", result)
		}
		return nil
	})
	s.expectFromHistory(absent, jobs...)

	s.StartAll()
	s.waitForRecords(len(jobs))
	s.ExpectUndisturbed(len(jobs))
}

// A jobStream keeps a few jobs under way, each of which prints a word of its own.
type jobStream struct {
	stop    context.CancelFunc
	workers errgroup.Group
	mu      sync.Mutex
	words   map[string]string // by the id of each acknowledged job
}

func (s *scene) startStream(c *client.Client) *jobStream {
	const workers, most = 2, 2000
	ctx := s.t.Context()
	going, stop := context.WithCancel(ctx)
	stream := &jobStream{stop: stop, words: map[string]string{}}
	for worker := range workers {
		stream.workers.Go(func() error {
			for i := 0; i < most && going.Err() == nil; i++ {
				word := fmt.Sprint(worker, "-", i)
				submitted, err := c.Submit(ctx, jobspec.New(s.Ledger.Before("printf", word)...), "")
				if err != nil {
					return err
				}
				stream.mu.Lock()
				stream.words[submitted.Job] = word
				stream.mu.Unlock()
				patient, cancel := context.WithTimeout(ctx, harness.Patience)
				_, err = c.Wait(patient, submitted.Job, nil)
				if cancel(); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return stream
}

func TestKilledLeadersLoseNoJobInRetirement(t *testing.T) {
	onEachStore(t, func(t *testing.T, historyDir string) {
		s := startScene(t, 1)
		s.Set("history.dir="+historyDir, "retire.cache=0", "retire.per-user=1", "retire.check=1s")
		c := s.Client()
		stream := s.startStream(c)
		for range 3 {
			// It has retired some jobs, and more have ended that are not yet safe.
			var leader *harness.Node
			harness.Eventually(t, func() error {
				status, err := c.Status(t.Context())
				if err != nil || status.Leader == "" {
					return fmt.Errorf("there is no leader: %w", err)
				}
				if leader = s.Node(status.Leader); swept(retireJobs, leader) == 0 || status.History.Unstored == 0 {
					return fmt.Errorf("the leader is not in the middle of retiring: %v", status)
				}
				return nil
			})
			harness.Kill(leader)
			leader.Start()
			s.WaitHealthy(1)
		}
		stream.stop()
		harness.Must(t, stream.workers.Wait())
		s.Set("retire.after=1s")
		scenario.WaitRetired(t, s.Cluster)

		// Each jobtracker has a catalog of its own.
		for _, n := range s.Jobtrackers {
			s.ExpectToLead(n)
			printed := map[string]string{}
			for job, err := range c.Jobs(t.Context(), client.JobFilter{All: true}) {
				harness.Must(t, err)
				task, err := c.Task(t.Context(), job.Id, 1)
				harness.Must(t, err)
				scenario.ExpectEqual(t, "the source of "+job.Id, job.Source, "history")
				printed[job.Id] = string(task.Attempts[0].Result.Stdout)
			}
			scenario.ExpectEqual(t, "the jobs that "+n.Name+" has", printed, stream.words)
			scenario.ExpectEqual(t, "its count of them", s.Status().History.Jobs, len(printed))
		}
		s.ExpectUndisturbed(len(stream.words))
	})
}

func TestNothingIsRetiredWhileTheStoreIsDown(t *testing.T) {
	s := startScene(t, 1)
	// Not even root can make a folder below a file.
	obstacle := filepath.Join(s.Dir, "mount")
	harness.Must(t, os.WriteFile(obstacle, nil, 0o600))
	s.Set("history.dir=" + fileURL(filepath.Join(obstacle, "history")))
	s.Set(scenario.RetireAtOnce...)

	first := s.RunToEnd(1)
	s.expectEvent("history_failing", completedJobStore, obstacle, "not a directory")
	s.Run("cluster", "transfer") // the next leader must find out for itself
	jobs := []string{first, s.RunToEnd(1)}
	leader := s.Leader()
	waitForSweeps(t, leader, retireJobs, 3)

	status := s.Status()
	scenario.ExpectEqual(t, "the jobs in memory, unstored and stored", []int{status.FinishedJobs, status.History.Unstored, status.History.Jobs}, []int{2, 2, 0})
	expectText(t, status.History.Fault, obstacle)
	expectText(t, strings.Join(status.Warnings, "\n"), "the history cannot be stored")
	scenario.ExpectEqual(t, "the retirements", s.Events("jobs_retired"), []harness.Event{})
	if leader.Metrics()["drover_history_failures"] == 0 {
		t.Error("the metrics count no failure")
	}

	harness.Must(t, os.Remove(obstacle))
	scenario.WaitRetired(t, s.Cluster)
	s.expectEvent("history_recovered", completedJobStore)
	scenario.ExpectEqual(t, "the fault", s.Status().History.Fault, "")
	s.expectFromHistory(leader, jobs...)
	s.ExpectUndisturbed(len(jobs))
}

func TestLeaderThatCannotStoreHandsOver(t *testing.T) {
	s := startScene(t, 1)
	s.Set(scenario.RetireAtOnce...)
	jobs := []string{s.RunToEnd(1)}
	s.waitForRecords(1)
	broken := s.Leader()
	folders, _ := filepath.Glob(broken.Data + "/history/*/*/*.record")
	folder := filepath.Dir(folders[0])
	harness.Must(t, os.Rename(folder, folder+".aside"))
	harness.Must(t, os.WriteFile(folder, nil, 0o600))

	jobs = append(jobs, s.RunToEnd(1))
	scenario.WaitRetired(t, s.Cluster)
	status := s.Status()
	if status.Leader == broken.Name || status.Healthy {
		t.Fatalf("%s cannot store, and the status is %+v", broken.Name, status)
	}
	expectText(t, strings.Join(status.Warnings, "\n"), "jobtracker "+broken.Name+" cannot keep up with the history")
	s.expectFromHistory(s.Node(status.Leader), jobs...)

	harness.Must(t, os.Remove(folder))
	harness.Must(t, os.Rename(folder+".aside", folder))
	s.waitForRecords(len(jobs))
	s.ExpectUndisturbed(len(jobs))
}

func TestOldRecordsLeaveEveryDisk(t *testing.T) {
	s := startScene(t, 1)
	s.Set(scenario.RetireAtOnce...)
	own := s.RunToEnd(1)
	s.waitForRecords(1)
	dir := filepath.Join(s.Dir, "shared")
	s.Set("history.dir=" + fileURL(dir))
	shared := s.RunToEnd(1)
	scenario.WaitRetired(t, s.Cluster)
	sharedRecords := func() int {
		records, _ := filepath.Glob(dir + "/*/*/*/*.record")
		return len(records)
	}
	scenario.ExpectEqual(t, "the records in history.dir", sharedRecords(), 1)

	// One that is down meanwhile deletes its copy when it is back.
	leader, absent := s.Leader(), s.Followers()[0]
	harness.Kill(absent)
	s.Set("history.retain=1s")
	scenario.WaitFor(t, "the records in history.dir", sharedRecords, 0)
	s.StartAll()
	s.waitForRecords(0)

	s.expectEvent("history_pruned", completedJobStore, "2 records", "history.retain")
	scenario.ExpectEqual(t, "the records swept", swept(completedJobStore, leader), 2)
	for _, job := range []string{own, shared} {
		expectText(t, s.Go("job", "status", job).Expect(2).Stderr, "the history does not keep it")
	}
	s.ExpectUndisturbed(2)
}
