// Bench measures Drover against its targets, on three jobtrackers and two trackers
// of two slots: real processes on loopback, with fsync and TLS, and with default
// settings unless a measure names others.
// `make bench` runs it. A missed target is reported, and only a wrong result fails.
//
// The clusters keep their data under $TMPDIR, which must be on a disk for fsync to
// cost what it should.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/drover/drover/test/harness"
)

// A measure is one row of the table, and those that it adds with bench.also.
type measure struct {
	name, title string
	cluster     harness.Config
	rounds      int
	target      target
	// take returns the figure, and the samples behind it in words.
	take func(b *bench) (figure float64, detail string)
}

// A target is a bound on a figure.
type target struct {
	limit  float64
	orMore bool
	format string // of a figure, with its unit
}

func (t target) String() string {
	if t.orMore {
		return fmt.Sprintf(t.format+" or more", t.limit)
	}
	return fmt.Sprintf(t.format+" or less", t.limit)
}

func (t target) verdict(figure float64) string {
	if t.orMore && figure >= t.limit || !t.orMore && figure <= t.limit {
		return "met"
	}
	return "MISSED"
}

// A row is a figure beside its target.
type row struct {
	title  string
	figure float64
	target target
}

func measures() []measure {
	plain := harness.Config{Jobtrackers: 3, Trackers: 2}
	metered := harness.Config{Jobtrackers: 3, Trackers: 2, Metrics: true}
	bare := harness.Config{Jobtrackers: 3, Metrics: true}
	return []measure{
		{"throughput", "/bin/true tasks a second, over xargs -P4 -n1", plain, 5, target{0.85, true, "%.2f"}, throughput},
		{"users-apart", "/bin/true tasks a second with users kept apart, over the last release", harness.Config{Jobtrackers: 3, Trackers: 2, UsersApart: true}, 9, target{1.15, true, "%.2f"}, rateBesideRelease},
		{"failing", "jobtrackers' CPU for 2,000 of /bin/false, over /bin/true", metered, 5, target{2, false, "%.1f times"}, failingTasks},
		{"many-users", "leader's CPU for 1,000 users with ten tasks each, over 100", bare, 1, target{12, false, "%.1f times"}, manyUsers},
		{"copies", "time for 2,000 tasks with 64 KB of stdout, over the last release", plain, 9, target{1.3, false, "%.2f"}, copiesBesideRelease},
		{"large-result", "growth of any daemon's peak memory from a result of 1 GB to one of 10 GB", plain, 1, target{25, false, "%.0f%%"}, largeResult},
		{"sort", "sort of 500 MB, over LC_ALL=C sort", plain, 5, target{0.5, false, "%.2f"}, sortLines},
		{"wordcount", "word count of 200 MB in awk, over map | sort | reduce", plain, 3, target{0.45, false, "%.2f"}, countWords},
		{"tiny-files", "time for a streaming job over 20,000 tiny files, over the last release", plain, 1, target{1.0 / 3, false, "%.2f"}, tinyFiles},
		{"spill", "memory that sorting ten buffers adds to a task, over the buffer", plain, 1, target{1, false, "%.2f"}, sortMemory},
		{"latency", "drover run -- true, median", plain, 21, target{50, false, "%.0f ms"}, runLatency},
		{"start", "the same, over the last release", plain, 41, target{0.7, false, "%.2f"}, latencyBesideRelease},
		{"local", "drover run --local -- true, median", harness.Config{Jobtrackers: 1}, 11, target{300, false, "%.0f ms"}, localLatency},
		{"million", "tasks that end at once, over 1,000 simulated trackers of 16 slots", bare, 1, target{15_000, true, "%.0f a second"}, (*bench).runInstantTasks},
		{"million-release", "the same, over the last release", bare, 3, target{1.6, true, "%.2f"}, millionBesideRelease},
		{"largest", "state that ten million tasks leave, under the default budget", bare, 1, target{2, false, "%.2f GiB"}, largestJob},
		{"many-trackers", "false expiries of 10,000 trackers with 100,000 attempts, which outlast a leader", bare, 1, target{0, false, "%.0f"}, manyTrackers},
		{"gossip", "SIGKILL of a tracker to its loss, among 300 members of gossip", harness.Config{Jobtrackers: 3, Trackers: 1, Metrics: true}, 1, target{15, false, "%.1f s"}, gossip},
		{"submits", "separate jobs from 64 clients", bare, 1, target{2000, true, "%.0f a second"}, submitRate},
		{"large-failover", "failover with a million tasks in the state, median", bare, 5, target{1, false, "%.2f s"}, failoverWhenLarge},
		{"restart", "restart of a jobtracker with that state, slowest", bare, 3, target{5, false, "%.1f s"}, restartWhenLarge},
		{"idle", "memory of an idle daemon, largest", metered, 1, target{45, false, "%.1f MiB"}, idle},
		{"fairness", "16 tasks behind another user's flood, over what half the slots allow, slowest", plain, 5, target{1.5, false, "%.2f"}, fairness},
		{"csv", "submitting 100,000 CSV rows, slowest", plain, 5, target{2, false, "%.2f s"}, submitRows},
		{"array", "submitting a million-task array, slowest", plain, 10, target{100, false, "%.0f ms"}, submitArray},
		{"why", "job status or job why on that array, slowest", bare, 10, target{200, false, "%.0f ms"}, askAboutArray},
		{"failover", "SIGKILL of the leader to the next acknowledged submit, median", plain, 11, target{0.2, false, "%.2f s"}, failover},
		{"slow-disk", "SIGKILL of the leader to a new one, at 100 ms an fsync, slowest", harness.Config{Jobtrackers: 3}, 5, target{5, false, "%.1f s"}, slowDiskFailover},
		{"handover", "slowest drover submit across a SIGTERM of the leader", plain, 5, target{250, false, "%.0f ms"}, handover},
		{"tracker", "SIGKILL of a tracker to its tasks starting elsewhere, slowest", plain, 3, target{15, false, "%.1f s"}, trackerLoss},
		{"levelling", "change in a jobtracker's memory or disk as the tasks run double, worst", metered, 1, target{25, false, "%.1f%%"}, levelling},
		{"memory", "live heap of a finished task beyond its output, worst jobtracker", metered, 1, target{300, false, "%.0f bytes"}, taskMemory},
		{"lookup", "drover job status or job tasks from a large history, slowest", harness.Config{Jobtrackers: 3}, 100, target{50, false, "%.0f ms"}, lookup},
		{"usage", "drover usage over 100,000 jobs, slowest", bare, 10, target{1, false, "%.2f s"}, usageReport},
		{"schedules", "entries that 10,000 idle schedules write to the log", bare, 1, target{0, false, "%.0f"}, idleSchedules},
		{"ui", "web page of a million-task job, slowest", bare, 5, target{1, false, "%.2f s"}, jobPage},
	}
}

// A bench is the setting of one measure, which has a cluster to itself.
type bench struct {
	*harness.Cluster
	t      harness.T
	config harness.Config
	size
	programs
	// cost is set by the measures whose work has a size.
	cost cost
	more []row
}

// also adds a row under the measure's own.
func (b *bench) also(title string, figure float64, t target) {
	b.more = append(b.more, row{"  " + title, figure, t})
}

// programs are the paths of those that the measures run.
type programs struct{ binary, loadgen string }

// A size says how much work the measures do.
type size struct {
	rounds, tasks int
	scale         float64
}

// scaled returns a part of a full size, by -scale.
func (s size) scaled(full int) int { return max(1, int(float64(full)*s.scale)) }

func main() {
	binary := flag.String("drover", "bin/drover", "the `FILE` to run")
	loadgen := flag.String("loadgen", "bin/loadgen", "the `FILE` that plays trackers")
	peers := flag.String("peers", "", "compare with the peers that peers.sh installed in this `FOLDER`")
	only := flag.String("only", "", "the `MEASURES` to take (default: all)")
	rounds := flag.Int("rounds", 0, "how many rounds of each to run (default: by the measure; spill, levelling and memory have one)")
	tasks := flag.Int("tasks", 5000, "how many tasks a round of throughput has")
	scale := flag.Float64("scale", 1, "the `FRACTION` of their bytes, tasks and jobs that the large measures take")
	withTenth := flag.Bool("tenth", true, "take the large measures at a tenth of their size too, and compare")
	flag.Parse()

	all := measures()
	if *peers != "" {
		all = peerMeasures(installation(*peers))
	}
	var names []string
	for _, m := range all {
		names = append(names, m.name)
	}
	var chosen []measure
	for name := range strings.SplitSeq(cmp.Or(*only, strings.Join(names, ",")), ",") {
		i := slices.Index(names, name)
		if i < 0 {
			fmt.Fprintf(os.Stderr, "-only: there is no measure %q; choose among %s\n", name, strings.Join(names, ","))
			os.Exit(2)
		}
		chosen = append(chosen, all[i])
	}
	if *rounds < 0 || *tasks < 1 || !(*scale > 0) || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "give -rounds, -tasks and -scale positive numbers, and no other arguments")
		os.Exit(2)
	}
	os.Exit(run(chosen, programs{*binary, *loadgen}, size{*rounds, *tasks, *scale}, *withTenth))
}

// A reading is what came of taking a measure.
type reading struct {
	rows   []row
	detail string
	cost   cost
}

// takeAt takes a measure on a new cluster.
func (m measure) takeAt(s size, paths programs) (r reading, exitCode int) {
	exitCode = harness.Main(func(t harness.T) {
		for _, path := range []*string{&paths.binary, &paths.loadgen} {
			var err error
			*path, err = filepath.Abs(*path)
			harness.Must(t, err)
		}
		m.cluster.Binary, s.rounds = paths.binary, cmp.Or(s.rounds, m.rounds)
		b := &bench{Cluster: harness.Start(t, m.cluster), t: t, config: m.cluster, size: s, programs: paths}
		figure, detail := m.take(b)
		r = reading{append([]row{{m.title, figure, m.target}}, b.more...), detail, b.cost}
		b.Check()
	})
	return r, exitCode
}

func run(chosen []measure, paths programs, asked size, withTenth bool) (exitCode int) {
	fmt.Printf("3 jobtrackers and 2 trackers of 2 slots, on %s/%s with %d cores; data under %s\n\n",
		runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), os.TempDir())
	if asked.scale != 1 {
		fmt.Printf("At -scale %g, the verdicts on the large measures do not count.\n\n", asked.scale)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "MEASURE\tRESULT\tTARGET\tVERDICT")
	defer table.Flush()
	add := func(rows ...row) {
		for _, r := range rows {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", r.title, fmt.Sprintf(r.target.format, r.figure), r.target, r.target.verdict(r.figure))
		}
	}
	for _, m := range chosen {
		full, exitCode := m.takeAt(asked, paths)
		if exitCode != 0 {
			return exitCode
		}
		fmt.Printf("%s: %s\n", m.name, full.detail)
		add(full.rows...)
		if !withTenth || full.cost.seconds == 0 {
			continue
		}
		tenth, exitCode := m.takeAt(asked.tenth(), paths)
		if exitCode != 0 {
			return exitCode
		}
		times, detail := growth(tenth.cost, full.cost)
		fmt.Printf("%s, from a tenth: %s\n", m.name, detail)
		add(row{"  its time, over that of a tenth", times, mostGrowth})
	}
	fmt.Println()
	return 0
}

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
