package cli

import (
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A series is one of Drover's own, as Prometheus sees it. Its name ends with its label, if it has one.
type series struct{ name, kind, help string }

// ownSeries are those of the reference.
func ownSeries() []series {
	const gauge, counter, summary = "gauge", "counter", "summary"
	return []series{
		{"drover_leader", gauge, "1 on the leader"},
		{"drover_jobtrackers_tolerates", gauge, "how many more jobtrackers may fail"},
		{"drover_jobtrackers_behind", gauge, "jobtrackers that are down or not caught up"},
		{"drover_safe_mode", gauge, "1 in safe mode"},
		{"drover_key_expires_timestamp_seconds", gauge, "on every daemon, when its key expires"},
		{"drover_last_backup_timestamp_seconds", gauge, "when the latest backup was taken, to about two minutes; 0 if none is known of"},
		{"drover_entry_commit_ms", summary, "how long a log entry took to commit"},
		{"drover_entry_bytes", summary, "the size of a log entry"},
		{"drover_state_bytes", gauge, "the size of the state"},
		{"drover_state_max_bytes", gauge, "the setting state.max-bytes"},
		{"drover_map_entries{map}", gauge, "the size of each of the eleven object maps"},

		{"drover_trackers", gauge, "registered trackers"},
		{"drover_slots", gauge, "their slots"},
		{"drover_lost_trackers", gauge, "trackers that are listed as lost now"},
		{"drover_trackers_joined", counter, "trackers that registered"},
		{"drover_trackers_lost", counter, "trackers that left or expired"},
		{"drover_heartbeats", counter, "heartbeats received"},

		{"drover_jobs_submitted", counter, "jobs accepted"},
		{"drover_jobs_ended{state}", counter, "jobs that ended"},
		{"drover_jobs_unfinished", gauge, "jobs that wait or run"},
		{"drover_jobs_finished", gauge, "finished jobs in memory"},
		{"drover_jobs_unstored", gauge, "finished jobs whose record is not safely in the history yet"},
		{"drover_jobs_retired", gauge, "jobs in the retired cache"},
		{"drover_tasks_pending", gauge, "tasks that wait, for a slot or for anything else"},
		{"drover_tasks_ready", gauge, "those that wait only for a slot, and not for a release or another task"},
		{"drover_tasks_running", gauge, "tasks that have been assigned"},
		{"drover_attempts_ended{outcome}", counter, "attempts that ended"},

		{"drover_sweep_ms{sweeper}", summary, "how long a sweep took"},
		{"drover_swept{sweeper}", counter, "trackers and launches expired, jobs retired, records deleted"},
		{"drover_history_jobs", gauge, "jobs in the history"},
		{"drover_history_bytes", gauge, "the size of their records"},
		{"drover_history_archived", counter, "records written"},
		{"drover_history_failures", counter, "failed tries to write records"},

		{"drover_tracker_attempts", gauge, "on a tracker, the attempts that it runs and queues"},
		{"drover_tracker_output_bytes", gauge, "on a tracker, the size of the logs and output that it keeps"},
		{"drover_tracker_output_deleted_bytes{reason}", counter, "on a tracker, logs and output deleted"},
	}
}

func TestReferenceListsWhatTheCodeEmits(t *testing.T) {
	emission := regexp.MustCompile(`metrics\.(SetGauge|IncrCounter|AddSample|MeasureSince)(WithLabels)?\(\[\]string\{"(.*?)"\}`)
	kinds := map[string]string{"SetGauge": "gauge", "IncrCounter": "counter", "AddSample": "summary", "MeasureSince": "summary"}
	describe := func(name, kind string, labelled bool) string {
		if labelled {
			name += "{}"
		}
		return name + " " + kind
	}

	emitted, module := map[string]bool{}, os.DirFS("../../../..")
	for _, folder := range []string{"cluster", "node"} {
		err := fs.WalkDir(module, folder, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			source, err := fs.ReadFile(module, path)
			for _, call := range emission.FindAllStringSubmatch(string(source), -1) {
				emitted[describe("drover_"+strings.ReplaceAll(call[3], `", "`, "_"), kinds[call[1]], call[2] != "")] = true
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}

	for _, m := range ownSeries() {
		name, _, labelled := strings.Cut(m.name, "{")
		listed := describe(name, m.kind, labelled)
		if !emitted[listed] {
			t.Errorf("nothing emits %s", listed)
		}
		delete(emitted, listed)
	}
	if len(emitted) > 0 {
		t.Errorf("ownSeries lacks %q", slices.Sorted(maps.Keys(emitted)))
	}
}
