// Package resources_test holds real trackers to their slots, memory, GPUs and health, and
// real tasks to their limits.
package resources_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/drover/drover/test/harness"
)

// start starts a jobtracker, and a tracker with these flags.
func start(t *testing.T, flags ...string) *harness.Cluster {
	t.Helper()
	t.Parallel()
	return harness.Start(t, harness.Config{Jobtrackers: 1, Trackers: 1, TrackerFlags: flags})
}

type tracker struct {
	State, Fault, Rack string
	Labels, GPUs       []string
	Slots              int
	Memory             int64 `json:"memory_bytes"`
}

func describe(t *testing.T, c *harness.Cluster) tracker {
	t.Helper()
	var trackers []tracker
	harness.Must(t, json.Unmarshal([]byte(c.Run("tracker", "list", "--json")), &trackers))
	if len(trackers) != 1 {
		t.Fatalf("the trackers are %+v", trackers)
	}
	return trackers[0]
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	harness.Must(t, err)
	return string(text)
}

func TestTrackerTakesItsSettingsFromTheEnvironment(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Config{Jobtrackers: 1, Trackers: 1})
	c.Trackers[0].Launcher = []string{"env", "DROVER_RACK=r7", "DROVER_GPUS=2,3", "DROVER_LABEL=disk=ssd,isa=avx,sse 4"}
	c.StartAll()
	got := describe(t, c)
	if strings.Trim(got.Rack, "/") != "r7" || !slices.Equal(got.GPUs, []string{"2", "3"}) || !slices.Equal(got.Labels, []string{"disk=ssd", "isa=avx,sse 4"}) {
		t.Errorf("got %+v", got)
	}
	if got.Memory < 100<<20 || got.Memory > 1<<46 {
		t.Errorf("it detected %d bytes of memory", got.Memory)
	}
	if seen := c.Run("run", "--require", "disk=ssd", "--require", "rack=r7", "--gpus", "2", "--", "printenv", "CUDA_VISIBLE_DEVICES"); seen != "2,3\n" {
		t.Errorf("the task saw the GPUs %q", seen)
	}
}

// Tasks note what they take and give back in a file, which owes nothing to the cluster's records.
func TestNeverOverbooked(t *testing.T) {
	c := start(t, "--slots", "6", "--memory", "1000MiB", "--gpus", "a,b,c")
	notes := filepath.Join(c.Dir, "notes")
	const script = `echo "1 $1 $2 $3 $CUDA_VISIBLE_DEVICES" >>"$0"; sleep 0.1; echo "-1 $1 $2 $3 $CUDA_VISIBLE_DEVICES" >>"$0"`
	const tasks = 6
	claims := [][3]int{{4, 100, 0}, {1, 400, 0}, {1, 100, 1}, {1, 100, 2}}

	gate := c.NewGate()
	first := c.Submit(append([]string{"--"}, gate.Before("true")...)...) // so that all start together
	var jobs []string
	for _, claim := range claims {
		cpus, memory, gpus := strconv.Itoa(claim[0]), strconv.Itoa(claim[1]), strconv.Itoa(claim[2])
		jobs = append(jobs, c.Submit("--after", first, "--array", fmt.Sprint("1-", tasks), "--cpus", cpus, "--memory", memory+"MiB", "--gpus", gpus,
			"--", "sh", "-c", script, notes, cpus, memory, gpus))
	}
	gate.Admit(1)
	for _, job := range jobs {
		c.Run("job", "wait", job)
	}

	var slots, memory, running, most, lines int
	holders := map[string]int{}
	for line := range strings.Lines(read(t, notes)) {
		var sign, cpus, mebibytes, count int
		_, err := fmt.Sscan(line, &sign, &cpus, &mebibytes, &count)
		harness.Must(t, err)
		gpus := strings.Fields(strings.ReplaceAll(line, ",", " "))[4:]
		slots, memory, running = slots+sign*cpus, memory+sign*mebibytes, running+sign
		lines, most = lines+1, max(most, running)
		for _, gpu := range gpus {
			if holders[gpu] += sign; holders[gpu] > 1 || strings.Trim(gpu, "abc") != "" {
				t.Errorf("at line %d, GPU %s has %d tasks", lines, gpu, holders[gpu])
			}
		}
		if slots > 6 || memory > 1000 || len(gpus) != count {
			t.Errorf("at line %d, %q, tasks hold %d slots and %d MiB", lines, line, slots, memory)
		}
	}
	if lines != 2*tasks*len(claims) || most < 3 {
		t.Errorf("there are %d notes, and at most %d tasks ran at once", lines, most)
	}
}

// This is Hadoop's scenario: capacity is withdrawn and restored, and what runs goes on.
func TestHealthScript(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Config{Jobtrackers: 1, Trackers: 1})
	script := filepath.Join(c.Dir, "health")
	harness.Must(t, os.WriteFile(script, []byte("#!/bin/sh\nreadlink \"$0.says\"; exit 1\n"), 0o700))
	say := func(line string) {
		harness.Must(t, os.Symlink(line, script+".next"))
		harness.Must(t, os.Rename(script+".next", script+".says"))
	}
	admin := c.Client()
	await := func(fault string, usable int) {
		t.Helper()
		harness.Eventually(t, func() error {
			status, err := admin.Status(t.Context())
			if err != nil || status.Trackers != 1 || int(status.UsableSlots) != usable {
				return fmt.Errorf("want %d usable slots, got %v, %w", usable, status, err)
			}
			if got := describe(t, c); got.Fault != fault || (got.State == "active") != (fault == "") {
				return fmt.Errorf("want the fault %q, got %+v", fault, got)
			}
			return nil
		})
	}
	c.Jobtrackers[0].Start()
	c.WaitHealthy(0)
	// Heartbeats are now held for longer than any wait here, so news must not wait for one.
	c.Set("tracker.expiry=20m", "tracker.grace=10m")
	ledger, gate := c.NewLedger(), c.NewGate()
	early := c.Submit(append([]string{"--"}, ledger.Before(gate.Before("true")...)...)...)

	say("ERROR born sick")
	c.Trackers[0].Flags = append(c.Trackers[0].Flags, "--health-script", script, "--health-interval", "100ms")
	c.Trackers[0].Start()
	await("ERROR born sick", 0)
	ledger.ExpectOnce(0)
	say("fine")
	await("", 2)
	ledger.Wait(1)

	say("ERROR disk 2 is gone")
	await("ERROR disk 2 is gone", 0)
	if listed := c.Run("hadoop", "job", "-list-blacklisted-trackers"); !strings.Contains(listed, c.Trackers[0].Name) {
		t.Errorf("hadoop lists as blacklisted: %q", listed)
	}
	late := c.Submit(append([]string{"--"}, ledger.Before("true")...)...)
	gate.Admit(1)
	c.Run("job", "wait", early)
	ledger.ExpectOnce(1)
	say("fine")
	c.Run("job", "wait", late)
	ledger.ExpectOnce(2)
}
