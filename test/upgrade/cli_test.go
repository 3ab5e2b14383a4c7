package upgrade_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

// TestCommandLines runs the release's commands with every pairing of command line and
// cluster. Each must print all the JSON fields that the release alone prints.
func TestCommandLines(t *testing.T) {
	release, current := harness.Release(t), harness.Build(t)
	want := runSession(t, release, release)
	for _, test := range []struct{ name, cli, cluster string }{
		{"old CLI, new cluster", release, current},
		{"new CLI, old cluster", current, release},
		{"new CLI, new cluster", current, current},
	} {
		t.Run(test.name, func(t *testing.T) {
			got := runSession(t, test.cli, test.cluster)
			for _, field := range slices.Sorted(maps.Keys(want)) {
				if !got[field] {
					t.Error("missing:", field)
				}
			}
		})
	}
}

// A session is a user's commands against an idle cluster.
type session struct {
	*harness.Cluster
	t *testing.T
	// fields holds the fields of all JSON that was printed, as in `job status .tasks.total is a float64`.
	fields map[string]bool
}

func runSession(t *testing.T, cli, cluster string) (fields map[string]bool) {
	config := harness.Config{Binary: cluster, Jobtrackers: 3, Trackers: 1, JobtrackerFlags: []string{scenario.SteadyRaft}}
	s := &session{harness.Start(t, config), t, map[string]bool{}}
	if cluster != harness.Release(t) {
		scenario.WaitFor(t, "the active format", func() int { return s.Status().Format }, currentFormat)
	}
	s.CLI = cli
	s.runJobs()
	s.repeatSubmits()
	s.mendJobs()
	s.manageUsers()
	s.manageTrackers()
	s.manageCluster()
	for _, n := range slices.Backward(s.Nodes()) {
		n.Stop()
	}
	return s.fields
}

func (s *session) runJobs() {
	s.expect(0, `^result 1\nresult 2\n$`, "run", "--array", "1-2", "--", "echo", "result", "{}")
	s.expect(1, `^$`, "run", "--", "false")

	job := scenario.RunVariedJob(s.t, s.Cluster)
	s.expect(0, `FAILED`, "job", "status", job)
	s.expect(0, `varied`, "job", "list", "--all")
	s.expect(0, `^it broke\n$`, "job", "logs", job, "5")
	s.expect(0, `it broke`, "job", "why", job)
	s.expect(0, `flaky.*mended`, "job", "results", job)
	s.expect(2, `^$`, "job", "status", "999")
	scenario.ReadBack(s.t, s.Cluster, job, "memory")
	for _, question := range []string{"status", "tasks", "counters", "events", "why"} {
		s.readJSON("job "+question, job)
	}
	s.readJSON("job list", "--all")
}

func (s *session) repeatSubmits() {
	ledger := s.NewLedger()
	command := append([]string{"--"}, ledger.Before("echo", "done")...)
	keyed := append([]string{"--idempotency-key", "nightly"}, command...)

	first, second := s.Submit(command...), s.Submit(command...)
	if first == second {
		s.t.Fatalf("two submits with no key both gave %s", first)
	}
	third := s.Submit(keyed...)
	scenario.ExpectEqual(s.t, "the job of a repeated key", s.Submit(keyed...), third)
	s.expect(0, `^done\n$`, append([]string{"run"}, keyed...)...)
	for _, job := range []string{first, second, third} {
		s.expect(0, `^done\n$`, "job", "output", job)
	}
	ledger.ExpectOnce(3)
}

func (s *session) mendJobs() {
	ledger, mended := s.NewLedger(), filepath.Join(s.Dir, "mended")
	script := ledger.Before("sh", "-c", `[ "$1" = 1 ] || [ -e "$0" ] && echo result "$1"`, mended, "{}")
	failed := s.Submit(append([]string{"--array", "1-2", "--"}, script...)...)
	s.expect(1, ``, "job", "wait", failed)
	harness.Must(s.t, os.WriteFile(mended, nil, 0o600))
	retry := s.Run("job", "retry", failed, "--wait", "--idempotency-key", "mend")
	scenario.ExpectEqual(s.t, "the job of a repeated retry", s.Run("job", "retry", failed, "--idempotency-key", "mend"), retry)
	s.expect(0, `^result 1\nresult 2\n$`, "job", "output", strings.TrimSpace(retry))
	ledger.ExpectOnce(3)

	out := filepath.Join(s.Dir, "out")
	half := s.Submit("--array", "1-2", "--output", out, "--", "test", "{}", "=", "1")
	s.expect(1, ``, "job", "wait", half)
	harness.Must(s.t, os.RemoveAll(out))
	if refusal := s.Go("job", "retry", half).Expect(2).Stderr; !strings.Contains(refusal, "is gone") {
		s.t.Errorf("a retry whose earlier parts are gone: %s", refusal)
	}

	held := s.Submit("--hold", "--", "true")
	s.Run("job", "update", held, "--priority", "high")
	s.expect(0, `"priority": *"HIGH"`, "job", "status", held, "--json")
	s.Run("job", "kill", held)
	s.expect(3, ``, "job", "wait", held)
}

func (s *session) manageUsers() {
	key := filepath.Join(s.Dir, "ann.key")
	harness.Must(s.t, os.WriteFile(key, []byte(s.Run("user", "add", "ann")), 0o600))
	s.expect(0, `^hello\n$`, "run", "--key", key, "--", "echo", "hello")
	s.expect(2, `^$`, "cluster", "safemode", "enter", "--key", key)
	s.Run("user", "revoke", "ann")
	s.expect(2, `^$`, "job", "list", "--key", key)
	s.readJSON("user list")
}

func (s *session) manageTrackers() {
	s.Run("tracker", "drain", "t1", "--wait")
	s.expect(0, `t1 +drained`, "tracker", "list")
	s.readJSON("tracker list")
	s.readJSON("tracker show", "t1")
	s.Run("tracker", "resume", "t1")
	s.expect(0, `t1 +active`, "tracker", "list")
}

func (s *session) manageCluster() {
	s.Set("retire.per-user=50")
	s.expect(0, `^50\n$`, "cluster", "config", "get", "retire.per-user")
	s.Run("cluster", "config", "unset", "retire.per-user")
	s.readJSON("cluster config list")

	s.Run("cluster", "safemode", "enter")
	s.expect(2, `^$`, "submit", "--", "true")
	s.Run("cluster", "safemode", "leave")

	s.expect(0, `^jt2\n$`, "cluster", "transfer", "jt2")
	s.readJSON("cluster wait", "--jobtrackers", "3", "--trackers", "1")
	s.expect(0, `leader:? +jt2`, "cluster", "status")
	s.expect(2, ``, "cluster", "ok-to-stop", "jt1", "jt3")
	s.readJSON("cluster ok-to-stop", "jt1")
	s.readJSON("cluster status")
	s.readJSON("cluster check")
	s.readJSON("cluster events")

	backup := filepath.Join(s.Dir, "backup")
	s.Run("cluster", "backup", backup)
	restored := harness.Start(s.t, harness.Config{Binary: s.Jobtrackers[0].Binary, Keys: s.Keys, Jobtrackers: 1})
	restored.CLI = s.CLI
	restored.Run("cluster", "restore", backup)
	scenario.ExpectEqual(s.t, "the restored jobs", restored.Jobs(), s.Jobs())
}

// expect requires a command to exit with a code, and its stdout to match a pattern.
func (s *session) expect(code int, pattern string, args ...string) {
	s.t.Helper()
	if result := s.Go(args...).Expect(code); !regexp.MustCompile(pattern).MatchString(result.Stdout) {
		s.t.Errorf("`%s` printed %q, want %q", result.Command, result.Stdout, pattern)
	}
}

// readJSON runs a command with --json, and notes the fields that it prints.
func (s *session) readJSON(command string, args ...string) {
	s.t.Helper()
	var value any
	harness.Must(s.t, json.Unmarshal([]byte(s.Run(slices.Concat(strings.Fields(command), args, []string{"--json"})...)), &value))
	s.noteFields(command+" ", value)
}

func (s *session) noteFields(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			s.noteFields(path+"."+name, field)
		}
	case []any:
		for _, element := range value {
			s.noteFields(path+"[]", element)
		}
	case nil:
	default:
		// A command line prints an empty string for what the cluster has not sent.
		if value != "" {
			s.fields[fmt.Sprintf("%s is a %T", path, value)] = true
		}
	}
}
