package executor

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/mapreduce/worker"
	"github.com/drover/drover/node/internal/tasktracker/account"
)

// A heartbeat that the leader refuses would silence the whole tracker.
func TestListenerPassesOnOnlyWhatAHeartbeatCanHold(t *testing.T) {
	var heard []string
	l := &reportReader{onReport: func(n worker.Report) { heard = append(heard, fmt.Sprint(n.Done, len(n.Status), len(n.Counters))) }}
	long := strings.Repeat("x", maxReportBytes)
	for _, piece := range []string{
		`{"Done": 0.`, "5}\n{", `"Done": 7, "Status": "` + long[:1000] + `", "Counters": [{"name": "rows"}]}` + "\n",
		"not JSON\n", `{"Counters": [null]}` + "\n", `{"Counters": [{"name": "` + long[:100] + `"}]}` + "\n",
		`{"Status": "`, long, long, "\"}\n", `{"Done": -1}` + "\n",
	} {
		l.Write(model.Stream_STDOUT, l.offset, []byte(piece))
	}
	if want := []string{"0.5 0 0", fmt.Sprint(1, model.MaxStatusBytes, 1), "0 0 0"}; !slices.Equal(heard, want) {
		t.Errorf("heard %q, want %q", heard, want)
	}
}

func TestJobsKeysReplaceAllOfTheTrackers(t *testing.T) {
	for name, value := range map[string]string{"AWS_ACCESS_KEY_ID": "ours", "AWS_SESSION_TOKEN": "ours", "AWS_REGION": "ours", "DROVER_KEY": "ours"} {
		t.Setenv(name, value)
	}
	env := storageEnvironment(Config{}, new(account.Account), &model.JobSpec{
		Secrets: [][]byte{[]byte("AWS_ACCESS_KEY_ID=theirs")}, Env: [][]byte{[]byte("DROVER_AWS_INSTANCE_ROLE=theirs")},
	})
	env = slices.DeleteFunc(env, func(pair string) bool {
		return !strings.HasSuffix(pair, "=ours") && !strings.HasSuffix(pair, "=theirs")
	})
	if want := []string{"AWS_ACCESS_KEY_ID=theirs", "AWS_REGION=ours"}; !slices.Equal(env, want) {
		t.Errorf("got %q, want %q", env, want)
	}
}
