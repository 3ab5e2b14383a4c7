// Chaos runs a cluster of real drover processes under load, injects faults, and checks
// Drover's promises. `make failover` runs it, and docs/reliability.md tells how to read it.
//
// The packages below keep the parts apart: workload and faults write the evidence,
// and checks and report read it.
package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/drover/drover/test/chaos/checks"
	"github.com/drover/drover/test/chaos/evidence"
	"github.com/drover/drover/test/chaos/faults"
	"github.com/drover/drover/test/chaos/report"
	"github.com/drover/drover/test/harness"
)

const (
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130
	// shownViolations is how many of each check's are printed.
	shownViolations = 5
)

type options struct {
	binary, only, out string
	seed, seeds       uint64
	duration          time.Duration

	machine faults.Machine
	kinds   faults.Kinds
}

func main() {
	var o options
	flag.StringVar(&o.binary, "drover", "bin/drover", "the `FILE` to run")
	flag.Uint64Var(&o.seed, "seed", 0, "the first seed; multiples of 2 prune the history, of 3 have five jobtrackers, and of 5 upgrade (default: any)")
	flag.Uint64Var(&o.seeds, "seeds", 1, "how many seeds to run in turn")
	flag.DurationVar(&o.duration, "duration", 3*time.Minute, "how long each injects faults")
	flag.StringVar(&o.only, "only", "", "inject only the faults with this `TEXT` in their names")
	flag.StringVar(&o.out, "out", "bin/failover", "the `FOLDER` for timelines, and the evidence of failures")
	needAll := flag.Bool("all", false, "refuse to run if this machine cannot inject every kind of fault")
	flag.Parse()
	if flag.NArg() > 0 || o.seeds == 0 || o.duration < time.Second {
		fmt.Fprintln(os.Stderr, "give a -duration of 1s or more, -seeds of 1 or more, and no other arguments")
		os.Exit(exitUsage)
	}
	o.machine = faults.Survey()
	var err error
	if leftOut := o.machine.LeftOut(); leftOut != "" && *needAll {
		err = fmt.Errorf("this machine cannot inject every kind of fault:\n%s", leftOut)
	} else {
		o.kinds, err = faults.Choose(o.only, o.machine)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(exitUsage)
	}
	os.Exit(runSeeds(o))
}

// plan returns a run that has yet to begin, with the cluster that its seed calls for.
func plan(o options, seed uint64) *evidence.Run {
	run := &evidence.Run{Seed: seed, Jobtrackers: 3, Trackers: 3, Grace: grace, Began: time.Now(), LeftOut: o.machine.LeftOut()}
	if seed%2 == 0 {
		run.Retain = retain
	}
	if seed%3 == 0 {
		run.Jobtrackers = 5
	}
	run.Upgrades = seed%5 == 0 && o.machine.Release != "" || o.kinds.OnlyUpgrade()
	return run
}

func announce(run *evidence.Run, duration time.Duration) {
	fmt.Printf("Seed %d: %d jobtrackers and %d trackers, for %s", run.Seed, run.Jobtrackers, run.Trackers, duration)
	if run.Retain > 0 {
		fmt.Printf(", with history.retain at %s", run.Retain)
	}
	if run.Upgrades {
		fmt.Printf(", starting on release %s", harness.ReleaseVersion)
	}
	fmt.Println()
}

func runSeeds(o options) (exitCode int) {
	var table report.Table
	var failed []string
	first := cmp.Or(o.seed, 1+rand.Uint64N(1_000_000))
	for seed := first; seed-first < o.seeds; seed++ {
		run := plan(o, seed)
		announce(run, o.duration)
		switch runSeed(o, run) {
		case exitInterrupted:
			fmt.Println("INTERRUPTED: nothing was checked")
			return exitInterrupted
		case exitFailed:
			failed = append(failed, fmt.Sprint(seed))
		}
		table.Add(run)
	}

	table.Print(os.Stdout)
	if len(failed) > 0 {
		fmt.Printf("FAIL: seed %s; the evidence is in %s. Again: make failover SEED=%s DURATION=%s ONLY='%s'\n",
			strings.Join(failed, ", "), o.out, failed[0], o.duration, o.only)
		return exitFailed
	}
	if o.machine.LeftOut() == "" {
		fmt.Println("PASS: no promise was broken")
	} else {
		fmt.Println("PASS: no promise was broken, but some kinds of fault were left out")
	}
	return 0
}

func runSeed(o options, run *evidence.Run) (exitCode int) {
	files := map[string][]byte{}
	exitCode = harness.Main(func(t harness.T) {
		exercise(t, o, run, func(name, log string) { files[name+".log"] = []byte(log) })
	})
	if exitCode == exitInterrupted {
		return exitCode
	}
	run.Ended = cmp.Or(run.Ended, time.Now())

	var verdicts bytes.Buffer
	if exitCode != 0 {
		fmt.Fprintln(&verdicts, "FAIL  the cluster heals, no daemon crashes, and the replicas agree: see above")
	} else {
		fmt.Fprintln(&verdicts, "ok    the cluster heals, no daemon crashes, and the replicas agree")
	}
	for _, v := range checks.All(run) {
		if v.Unchecked {
			fmt.Fprintln(&verdicts, "?    ", v.Promise)
			continue
		} else if len(v.Violations) == 0 {
			fmt.Fprintln(&verdicts, "ok   ", v.Promise)
			continue
		}
		exitCode = exitFailed
		fmt.Fprintf(&verdicts, "FAIL  %s (%d)\n", v.Promise, len(v.Violations))
		for _, violation := range v.Violations[:min(len(v.Violations), shownViolations)] {
			fmt.Fprintln(&verdicts, "       ", violation)
		}
	}
	fmt.Printf("\n%s", &verdicts)
	files["verdicts.txt"] = verdicts.Bytes()

	dir := filepath.Join(o.out, fmt.Sprint("seed-", run.Seed))
	if err := save(dir, run, exitCode == 0, files); err != nil {
		fmt.Println("cannot save the report:", err)
		return exitFailed
	}
	fmt.Printf("Timeline: %s\n\n", filepath.Join(dir, "timeline.html"))
	return exitCode
}

// save writes a run's timeline and, if it failed, all the evidence.
func save(dir string, run *evidence.Run, passed bool, files map[string][]byte) error {
	var timeline, order bytes.Buffer
	verdict := "passed"
	if passed {
		clear(files)
	} else {
		verdict = "FAILED"
		history, err := json.Marshal(run)
		if err != nil {
			return err
		}
		files["history.json"] = history
		if found, err := checks.Visualize(run, &order); err != nil {
			return err
		} else if found {
			files["linearizability.html"] = order.Bytes()
		}
	}
	err := errors.Join(report.Timeline(&timeline, run, verdict), os.MkdirAll(dir, 0o755))
	files["timeline.html"] = timeline.Bytes()
	for name, data := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), data, 0o644))
	}
	return err
}
