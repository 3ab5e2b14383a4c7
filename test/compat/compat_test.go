// Package compat_test opens what each format has stored.
//
// Each archive in testdata holds a jobtracker's data directory with a snapshot, a log and
// a history; a backup; and the throwaway keys of that cluster, which end in 2036. From format 2
// it also holds a tracker's output, and what the cluster answered before it was stopped.
//
// The archive of a released format must never change. To write that of this tree's format, which
// takes a minute or two:
//
//	go test ./test/compat -run TestWrite -write
package compat_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

func archiveOf(format int) string {
	path, _ := filepath.Abs(fmt.Sprintf("testdata/format%d.tar.gz", format))
	return path
}

// A cluster is one that writes an archive, or one that has opened it.
type cluster struct {
	*harness.Cluster
	t *testing.T
}

// jobNamed returns the id of the newest job of that name.
func (c cluster) jobNamed(name string) string {
	c.t.Helper()
	jobs := c.Jobs()
	i := slices.IndexFunc(jobs, func(job harness.Job) bool { return job.Name == name })
	if i < 0 {
		c.t.Fatalf("there is no job %q among %v", name, jobs)
	}
	return jobs[i].ID
}

// ask runs a command with --json.
func (c cluster) ask(question string) (answer any) {
	c.t.Helper()
	harness.Must(c.t, json.Unmarshal([]byte(c.Run(append(strings.Fields(question), "--json")...)), &answer))
	return answer
}

func TestEveryFormatOpens(t *testing.T) {
	for format := 1; format <= model.Format; format++ {
		t.Run(fmt.Sprint("the data of format ", format), func(t *testing.T) {
			c, stored := newCluster(t, format)
			if snapshots, _ := os.ReadDir(filepath.Join(stored, "jt1/snapshots")); len(snapshots) == 0 {
				t.Error("the archive has no snapshot")
			}
			c.Jobtrackers[0].Data = filepath.Join(stored, "jt1")
			c.StartAll()
			c.expectEverything(format, stored)
		})
		t.Run(fmt.Sprint("the backup of format ", format), func(t *testing.T) {
			c, stored := newCluster(t, format)
			// The tracker starts later, or the empty cluster's output.retain would have it delete its output.
			c.Jobtrackers[0].Start()
			c.WaitHealthy(0)
			c.Run("cluster", "restore", filepath.Join(stored, "backup"))
			c.Run("cluster", "safemode", "leave")
			c.StartAll()
			c.expectEverything(format, stored)
		})
	}
}

// newCluster unpacks an archive, and lays out a cluster with its keys and its tracker's output.
func newCluster(t *testing.T, format int) (c cluster, stored string) {
	t.Parallel()
	stored = t.TempDir()
	if out, err := exec.Command("tar", "-xzf", archiveOf(format), "-C", stored).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	c = cluster{harness.New(t, harness.Config{Jobtrackers: 1, Trackers: 1, Keys: filepath.Join(stored, "keys")}), t}
	if format >= 2 {
		harness.Must(t, os.CopyFS(c.Trackers[0].Data, os.DirFS(filepath.Join(stored, "t1"))))
	}
	return c, stored
}

func (c cluster) expectEverything(format int, stored string) {
	t := c.t
	want := []string{"ended SUCCEEDED memory", "held PENDING memory", "retired FAILED history"}
	if format >= 2 {
		want = append(want, "inherits FAILED history", "inherits FAILED history", "tick SUCCEEDED memory")
		for _, user := range format2Users {
			for _, job := range format2Jobs {
				want = append(want, user+"-"+job+" memory")
			}
		}
	}
	var jobs []string
	for _, job := range c.Jobs() {
		jobs = append(jobs, job.Name+" "+job.State+" "+job.Source)
	}
	scenario.ExpectEqual(t, "the jobs", slices.Sorted(slices.Values(jobs)), slices.Sorted(slices.Values(want)))
	if format >= 2 {
		c.expectAnswers(stored) // first, since the rest runs jobs
		c.expectFormat2()
	}

	scenario.ExpectEqual(t, "a setting, as a user sees it", c.Run("cluster", "config", "get", "users.weights", "--key", filepath.Join(stored, "ann.key")), "ann=2\n")
	scenario.ExpectEqual(t, "the output in memory", c.Run("job", "output", c.jobNamed("ended")), "hello\n")
	scenario.ExpectEqual(t, "the output in the history", c.Go("job", "output", "1").Expect(1).Stdout, "one\nthree\n")
	scenario.ExpectEqual(t, "a log in the history", c.Run("job", "logs", "1", "2"), "bad\n")

	held := c.jobNamed("held")
	c.Run("job", "update", held, "--release")
	scenario.ExpectEqual(t, "the output of the job that was held", c.Run("job", "output", held), "1 kept 20000\n2 kept 20000\n")
	c.Check()
}

// expectAnswers asks again all that the cluster was asked before it was archived.
func (c cluster) expectAnswers(stored string) {
	text, err := os.ReadFile(filepath.Join(stored, answersFile))
	harness.Must(c.t, err)
	var answers map[string]any
	harness.Must(c.t, json.Unmarshal(text, &answers))
	if len(answers) == 0 {
		c.t.Error("the archive has no answers")
	}
	for question, want := range answers {
		c.expectFields(question+" ", c.ask(question), want)
	}
}

// expectFields compares two JSON values. Objects may have gained fields, as they do in later releases.
func (c cluster) expectFields(path string, got, want any) {
	switch want := want.(type) {
	case map[string]any:
		if got, ok := got.(map[string]any); ok {
			for name := range want {
				c.expectFields(path+"."+name, got[name], want[name])
			}
			return
		}
	case []any:
		if got, ok := got.([]any); ok && len(got) == len(want) {
			for i := range want {
				c.expectFields(fmt.Sprintf("%s[%d]", path, i), got[i], want[i])
			}
			return
		}
	default:
		if got == want {
			return
		}
	}
	c.t.Errorf("%s is %v, but was %v", path, got, want)
}

// Each of these users has the same jobs. The first one's are in the snapshot, and the second one's only in the log.
var (
	format2Users = []string{"sue", "lou"}
	format2Jobs  = []string{
		"own SUCCEEDED", "copied SUCCEEDED", "retried FAILED", "retried FAILED", "skips KILLED",
		"leads PENDING", "follows PENDING", "nightly SUCCEEDED", "lost FAILED",
	}
)

// expectFormat2 reads the output that the archive holds, and goes on with its pipelines and schedules.
func (c cluster) expectFormat2() {
	t := c.t
	var trackers []string
	for _, tracker := range c.ListTrackers() {
		trackers = append(trackers, tracker.Name+" "+tracker.State)
	}
	scenario.ExpectEqual(t, "the trackers", trackers, []string{"t1 active", "t2 lost", "t3 lost"})
	scenario.ExpectEqual(t, "inherited output in the history", c.Go("job", "output", c.jobNamed("inherits")).Expect(1).Stdout, "1\n3\n")

	for _, user := range format2Users {
		for _, name := range []string{user + "-own", user + "-copied"} {
			job, folder := c.jobNamed(name), t.TempDir()
			scenario.ExpectEqual(t, "the long stdout of "+name, c.Run("job", "output", job), strings.Repeat(name+"\n", 10_000))
			scenario.ExpectEqual(t, "the log of "+name, c.Run("job", "logs", job, "1"), "logged\n")
			c.Run("job", "output", job, "--to", folder)
			text, err := os.ReadFile(filepath.Join(folder, "00001", "file"))
			harness.Must(t, err)
			scenario.ExpectEqual(t, "the file of "+name, string(text), "left\n")
		}
		scenario.ExpectEqual(t, "inherited output in memory", c.Go("job", "output", c.jobNamed(user+"-retried")).Expect(1).Stdout, "1\n3\n")

		c.Run("job", "update", c.jobNamed(user+"-leads"), "--release")
		scenario.ExpectEqual(t, "the output of the job that waited", c.Run("job", "output", c.jobNamed(user+"-follows")), "after-1\nafter-2\n")

		job := strings.TrimSpace(c.Run("schedule", "run", user+"/nightly"))
		scenario.ExpectEqual(t, "the output of a schedule", c.Run("job", "output", job), "a kept\nb kept\n")
	}
}
