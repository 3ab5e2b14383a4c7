package services_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/drover/drover/node/storage"
	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

// An outageScene is a tracker that reaches a namenode or an S3 server through a relay.
type outageScene struct {
	*harness.Cluster
	t      *testing.T
	relay  *relay
	url    string // of a new folder, as jobs name it
	folder *storage.Folder
	gate   *harness.Gate
	ledger *harness.Ledger
}

func eachOutageScene(t *testing.T, test func(*outageScene), launcher ...string) {
	t.Parallel()
	for _, store := range []string{"HDFS", "S3"} {
		t.Run(store, func(t *testing.T) {
			base, err := url.Parse(os.Getenv("DROVER_TEST_" + store))
			if harness.Must(t, err); base.Host == "" {
				t.Skipf("DROVER_TEST_%s is not set; make test-services starts a server and sets it", store)
			}
			t.Parallel()
			s := &outageScene{Cluster: harness.New(t, harness.Config{Jobtrackers: 1, Trackers: 1}), t: t}
			s.Trackers[0].Launcher = launcher
			if store == "HDFS" {
				s.relay = newRelay(t, base.Host)
				base.Host = s.relay.address
			} else {
				s.relay = newRelay(t, strings.TrimPrefix(os.Getenv("AWS_ENDPOINT_URL"), "http://"))
				s.Trackers[0].Launcher = append([]string{"env", "AWS_ENDPOINT_URL=http://" + s.relay.address}, launcher...)
			}
			s.url, s.gate, s.ledger = base.JoinPath(rand.Text()).String(), s.NewGate(), s.NewLedger()
			s.folder, err = storage.Open(s.url)
			harness.Must(t, err)
			defer s.folder.Close()
			s.StartAll()
			test(s)
		})
	}
}

func (s *outageScene) put(name, text string) {
	s.t.Helper()
	_, err := s.folder.Write(s.t.Context(), name, func(w io.Writer) error { _, err := io.WriteString(w, text); return err })
	harness.Must(s.t, err)
}

func (s *outageScene) expectFile(name, want string) {
	s.t.Helper()
	file, err := s.folder.Read(s.t.Context(), name, 0, -1)
	harness.Must(s.t, err)
	defer file.Close()
	if got, err := io.ReadAll(file); err != nil || string(got) != want {
		s.t.Errorf("%s has %d bytes %.20q, %v; want %d bytes %.20q", name, len(got), got, err, len(want), want)
	}
}

// waitsOut ends the outage once a job says that somebody is waiting for that, and returns when it no longer
// says so. who is a pattern, such as "task . waits".
func (s *outageScene) waitsOut(job, who string) {
	s.t.Helper()
	store, _ := url.Parse(s.url)
	waiting := regexp.MustCompile(fmt.Sprintf("%s for %s://%s, which is unavailable", who, store.Scheme, store.Host))
	for _, want := range []bool{true, false} {
		harness.Eventually(s.t, func() error {
			if why := s.Run("job", "why", job); waiting.MatchString(why) != want {
				return fmt.Errorf("a match of %q is to be %v in:\n%s", waiting, want, why)
			}
			return nil
		})
		if want {
			s.relay.setOff(false)
		}
	}
}

// succeeds waits for a job, and requires the states of all its attempts.
func (s *outageScene) succeeds(job, attempts string) {
	s.t.Helper()
	s.Run("job", "wait", job)
	var states []string
	for _, task := range s.Tasks(job) {
		for _, attempt := range task.Attempts {
			states = append(states, attempt.State)
		}
	}
	scenario.ExpectEqual(s.t, "the attempts", strings.Join(states, " "), attempts)
}

// startsInOutage submits a job, whose first tasks find the store away.
func (s *outageScene) startsInOutage(submit func() string) string {
	s.Run("tracker", "drain", "t1")
	job := submit()
	s.relay.setOff(true)
	s.Run("tracker", "resume", "t1")
	return job
}

// passGateInOutage lets tasks go on with the store away, once so many have started in all.
func (s *outageScene) passGateInOutage(tasks, started int) {
	s.ledger.Wait(started)
	s.relay.setOff(true)
	s.gate.Admit(tasks)
}

// stream submits a streaming job that has no retries. Its script "held" waits at the gate, and then runs its
// arguments.
func (s *outageScene) stream(args ...string) string {
	s.t.Helper()
	held := "exec"
	for _, word := range s.ledger.Before(s.gate.Before()...) {
		held += " '" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	harness.Must(s.t, os.WriteFile(filepath.Join(s.Dir, "held"), []byte(held+` "$@"`), 0o600))
	s.Run(append([]string{
		"streaming", "-background", "-files", "held", "-output", s.url + "/out", "-D", "mapred.min.split.size=100000000",
		"-D", "mapred.map.max.attempts=1", "-D", "mapred.reduce.max.attempts=1",
	}, args...)...)
	return s.Jobs()[0].ID
}

// manyLines fills several blocks in HDFS, and several parts in S3.
var manyLines = strings.Repeat(strings.Repeat("k", 500)+"\t"+strings.Repeat("v", 500)+"\n", 20_000)

func TestASweepWaitsOutOutages(t *testing.T) {
	eachOutageScene(t, func(s *outageScene) {
		s.put("data", "attached\n")
		job := s.startsInOutage(func() string { return s.Submit("--file", s.url+"/data", "--", "grep", "-q", "attached", "data") })
		s.waitsOut(job, "task 1 waits")
		s.succeeds(job, "SUCCEEDED")

		command := s.ledger.Before(s.gate.Before("sh", "-c", `echo $DROVER_TASK; mkdir "$DROVER_OUT/dir"; echo file >"$DROVER_OUT/dir/awaited"`)...)
		job = s.startsInOutage(func() string {
			return s.Submit(append([]string{"--array", "1-2", "--output", s.url + "/out", "--"}, command...)...)
		})
		s.waitsOut(job, "task 1 and 1 more wait") // to check the folder
		s.passGateInOutage(1, 2)
		s.waitsOut(job, "task . waits") // to stage its stdout
		scenario.WaitFor(s.t, "the successes", func() int { return s.Job(job).Tasks.Succeeded }, 1)

		firstMove := "X-Amz-Copy-Source"
		if strings.HasPrefix(s.url, "hdfs:") {
			firstMove = "out/part-0000"
		}
		s.relay.offAt("awaited", firstMove)
		s.gate.Admit(1)
		s.waitsOut(job, "task . waits") // in the middle of its files
		s.waitsOut(job, "publishing its output waits")

		s.succeeds(job, "SUCCEEDED SUCCEEDED")
		s.ledger.ExpectOnce(2)
		for name, text := range map[string]string{
			"part-00001": "1\n", "part-00002": "2\n", "00001/dir/awaited": "file\n", "00002/dir/awaited": "file\n", "_SUCCESS": "",
		} {
			s.expectFile("out/"+name, text)
		}
	})
}

func TestAMapAndAReduceWaitOutOutages(t *testing.T) {
	eachOutageScene(t, func(s *outageScene) {
		s.put("in", manyLines)
		job := s.startsInOutage(func() string {
			return s.stream("-input", s.url+"/in", "-mapper", "sh held cat", "-reducer", "sh held cat")
		})
		s.waitsOut(job, "task m0 waits") // to begin
		s.passGateInOutage(1, 1)
		s.waitsOut(job, "task m0 waits") // in the middle of its input
		s.passGateInOutage(1, 2)
		s.waitsOut(job, "task r0 waits") // to write its part
		s.succeeds(job, "SUCCEEDED SUCCEEDED")
		s.expectFile("out/part-00000", manyLines)
	})
}

// The limit on the size of a file leaves the map no spare copy of its part.
func TestAMapThatHasToStartOverUsesNoRetry(t *testing.T) {
	eachOutageScene(t, func(s *outageScene) {
		harness.Must(s.t, os.WriteFile(filepath.Join(s.Dir, "in"), []byte(manyLines), 0o600))
		job := s.stream("-input", "file://"+s.Dir+"/in", "-mapper", "sh held cat", "-reducer", "NONE")
		s.passGateInOutage(2, 1)
		s.waitsOut(job, "task m0 waits")
		s.succeeds(job, "STOPPED SUCCEEDED")
		s.expectFile("out/part-00000", manyLines)
	}, "sh", "-c", `ulimit -f 4096 && exec "$@"`, "sh")
}
