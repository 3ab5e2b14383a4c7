package compat_test

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

var write = flag.Bool("write", false, "write the archive of this version's format")

// releasedFormat is that of the last release.
const releasedFormat = 1

// answersFile maps commands to what they printed with --json.
const answersFile = "answers.json"

// TestWrite stores nothing of the machine that it runs on: each tracker is given a host's name, and each
// job runs in a scratch folder.
func TestWrite(t *testing.T) {
	if !*write {
		t.Skip("give -write to write an archive")
	} else if model.Format <= releasedFormat {
		t.Fatalf("format %d has been released, so its archive must not change", model.Format)
	}
	c := cluster{harness.Start(t, harness.Config{
		Jobtrackers: 1, Trackers: 1, JobtrackerFlags: []string{"--snapshot-bytes", "100KiB"}, TrackerFlags: []string{"--host", "h1", "--label", "name=t1"},
	}), t}
	for name, text := range map[string]string{"grid.csv": "n,word\n1,one\n2,two\n3,three\n", "items": "a\nb\n", "cargo": strings.Repeat("cargo\n", 20_000)} {
		harness.Must(t, os.WriteFile(filepath.Join(c.Dir, name), []byte(text), 0o644))
	}
	t.Setenv("TOKEN", "kept")
	c.AddUser("ann", "user")
	c.Set("history.retain=87600h", "output.retain=87600h", "users.weights=ann=2")
	c.fillHistory()

	c.useFormat2(format2Users[0])
	c.Run("cluster", "backup", "backup")
	// Its file is larger than --snapshot-bytes.
	c.Submit("--name", "held", "--hold", "--array", "1-2", "--file", "cargo", "--secret", "TOKEN", "--shell", "--", `echo {} $TOKEN $(wc -l <cargo)`)
	scenario.WaitFor(t, "the snapshots", c.countSnapshots, 1)

	c.Run("run", "--name", "ended", "--scratch", "--", "echo", "hello")
	c.useFormat2(format2Users[1])
	c.awaitTick()
	c.Run("cluster", "backup", "backup")
	c.writeAnswers()
	c.Trackers[0].Stop()
	c.Jobtrackers[0].Stop()
	scenario.ExpectEqual(t, "the snapshots, with the rest only in the log", c.countSnapshots(), 1)
	c.Spawn(exec.Command("tar", "--owner=0", "--group=0", "-czf", archiveOf(model.Format), "jt1", "t1/tasks/spool", "backup", "keys", "ann.key", answersFile)).Expect(0)
}

func (c cluster) countSnapshots() int {
	snapshots, err := filepath.Glob(filepath.Join(c.Jobtrackers[0].Data, "snapshots", "*[0-9]"))
	harness.Must(c.t, err)
	return len(snapshots)
}

func (c cluster) fillHistory() {
	c.Go("run", "--name", "retired", "--scratch", "--csv", "grid.csv", "--shell", "--", `[ {n} != 2 ] || { echo bad >&2; exit 7; }; echo {word}`).Expect(1)
	c.failAndRetry("inherits", c.KeyFile("admin"))
	c.Set(scenario.RetireAtOnce...)
	for _, job := range c.Jobs() {
		scenario.WaitFor(c.t, "the source of "+job.ID, func() string { return c.Job(job.ID).Source }, "history")
	}
	c.Set("retire.after=87600h")
}

// failAndRetry returns a retry that inherits tasks 1 and 3, and fails task 2 again.
func (c cluster) failAndRetry(name, key string) (retry string) {
	job := c.Submit("--key", key, "--name", name, "--scratch", "--array", "1-3", "--shell", "--", "[ {} != 2 ] && echo {}")
	c.Go("job", "wait", job).Expect(1)
	return strings.TrimSpace(c.Go("job", "retry", job, "--key", key, "--wait").Expect(1).Stdout)
}

// useFormat2 adds a user with an account, a schedule and the format2Jobs, and a tracker that is then lost.
func (c cluster) useFormat2(user string) {
	key := c.AddUser(user, "user")
	c.Run("user", "update", user, "--account", user)
	submit := func(name string, args ...string) string {
		return c.Submit(slices.Concat([]string{"--key", key, "--name", user + "-" + name, "--scratch"}, args)...)
	}
	other := c.AddTracker()
	other.Flags = []string{"--run-as", harness.UserName(c.t), "--host", "host-of-" + other.Name, "--label", "name=" + other.Name}
	other.Start()
	c.WaitHealthy(2)

	for name, tracker := range map[string]string{"own": "t1", "copied": other.Name} {
		script := "yes " + user + "-" + name + ` | head -n 10000; echo logged >&2; echo left >"$DROVER_OUT/file"`
		c.Run("job", "wait", submit(name, "--require", "name="+tracker, "--shell", "--", script))
	}

	retry := c.failAndRetry(user+"-retried", key)
	c.Go("job", "wait", submit("skips", "--array", "1-3", "--after-each", retry, "--", "true")).Expect(3)
	leads := submit("leads", "--hold", "--array", "1-2", "--time-limit", "1h", "--kill-grace", "1m", "--", "true")
	submit("follows", "--array", "1-2", "--after-each", leads, "--env", "WORD=after-{}", "--preemptible", "--shell", "--", "echo $WORD")

	// It is paused, or it would tick in some later run of the test.
	c.Run("schedule", "add", "nightly", "--key", key, "--cron", "0 2 * * *", "--zone", "Asia/Tokyo", "--name", user+"-nightly",
		"--scratch", "--each-line", "items", "--secret", "TOKEN", "--shell", "--", "echo {} $TOKEN")
	c.Run("schedule", "pause", "nightly", "--key", key)
	c.Run("job", "wait", strings.TrimSpace(c.Run("schedule", "run", "nightly", "--key", key)))

	lost := submit("lost", "--require", "name="+other.Name, "--on-lost", "fail", "--shell", "--", "echo $DROVER_ATTEMPT; exec sleep 600")
	awaitAttempt := func(number string) {
		scenario.WaitFor(c.t, "the running attempt", func() string { return c.Go("job", "logs", lost, "1", "--stdout").Wait().Stdout }, number+"\n")
	}
	awaitAttempt("0")
	c.Run("job", "signal", lost, "CONT")
	c.Run("job", "requeue", lost)
	awaitAttempt("1")
	harness.Kill(other)
	c.Go("job", "wait", lost).Expect(1)
}

// awaitTick has a schedule make one job by itself, which takes up to a minute.
func (c cluster) awaitTick() {
	// A whole minute is longer than the harness waits for anything.
	scenario.WaitFor(c.t, "the second half of a minute", func() bool { return time.Now().Second() >= 30 }, true)
	c.Run("schedule", "add", "tick", "--cron", "* * * * *", "--scratch", "--", "true")
	scenario.WaitFor(c.t, "the newest job", func() string { return c.Jobs()[0].Name }, "tick")
	c.Run("schedule", "pause", "tick")
	c.Run("job", "wait", c.jobNamed("tick"))
}

func (c cluster) writeAnswers() {
	questions := []string{"user list", "usage", "schedule list"}
	for _, job := range c.Jobs() {
		questions = append(questions, "job status "+job.ID, "job tasks "+job.ID)
	}
	answers := map[string]any{}
	for _, question := range questions {
		answers[question] = c.ask(question)
	}
	// The rest of these answers tells of the running daemons.
	for question, fields := range map[string][]string{
		"cluster status":  {"last_backup"},
		"tracker show t2": {"lost", "lost_reason", "host", "labels"},
		"tracker show t3": {"lost", "lost_reason", "host", "labels"},
	} {
		all, kept := c.ask(question).(map[string]any), map[string]any{}
		for _, field := range fields {
			if kept[field] = all[field]; kept[field] == nil {
				c.t.Fatalf("%s has no %s", question, field)
			}
		}
		answers[question] = kept
	}
	text, err := json.MarshalIndent(answers, "", " ")
	harness.Must(c.t, err)
	harness.Must(c.t, os.WriteFile(filepath.Join(c.Dir, answersFile), text, 0o644))
}
