package workload

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/jobspec"
	"github.com/drover/drover/test/chaos/evidence"
)

// script is every task. Its arguments are the ledger, the job's key, the doomed task,
// the seconds to take, and a file that must have been shipped. Task 2 leaves a daemon behind, and
// each odd one a log and a file.
const script = `
mark() { echo "$1 $DROVER_JOB $DROVER_TRACKER $DROVER_TASK $DROVER_ATTEMPT ${EPOCHREALTIME/[.,]/}" >>"$0"; }
mark start
[ "$DROVER_TASK" != 2 ] || setsid sleep 600 >/dev/null 2>&1 &
[ "$3" = 0 ] || sleep "$3" || exit
[ -z "$4" ] || [ -s "$4" ] || exit 9
mark end
[ "$DROVER_TASK" != "$2" ] || exit 3
result="$1 $DROVER_TASK $DROVER_ATTEMPT"
((DROVER_TASK % 2 == 0)) || { echo "$result" >&2 && echo "$result" >"$DROVER_OUT/result"; } || exit
echo "$result"`

const (
	ledgerName  = "ledger"
	shippedName = "shipped"
)

// A job is what one key stands for.
type job struct {
	key   string
	order evidence.Order
	spec  *jobspec.Job
}

func newJob(dir, key string, random *rand.Rand) (*job, error) {
	order, seconds, file := evidence.Order{Tasks: 1 + random.IntN(5)}, fmt.Sprintf("%.2f", 0.05+random.Float64()), ""
	switch random.IntN(10) {
	case 0:
		order.Tasks, seconds = 40, "0" // short enough for trackers to queue
	case 1, 2:
		order.OnLostFail = true
	case 3:
		order.Retries, order.Doomed = 1, 1
	case 4:
		file = shippedName
	}
	if random.IntN(25) == 0 {
		order.Tasks, order.Doomed, seconds = 1, 0, "5" // it outlasts the grace
	}

	spec := jobspec.New("bash", "-c", script, filepath.Join(dir, ledgerName), key, strconv.Itoa(order.Doomed), seconds, file)
	spec.Spec.Name, spec.Spec.Retries = key, uint32(order.Retries)
	if order.OnLostFail {
		spec.Spec.OnLost = model.JobSpec_FAIL
	}
	if file == "" {
		return &job{key, order, spec}, spec.SetArray(fmt.Sprint("1-", order.Tasks))
	}
	if err := spec.Ship(context.Background(), []jobspec.File{{Path: filepath.Join(dir, file)}}); err != nil {
		return nil, err
	}
	return &job{key, order, spec}, spec.SetLines(strings.NewReader(strings.Repeat("item\n", order.Tasks)))
}

func readLedger(dir string) ([]evidence.Mark, error) {
	text, err := os.ReadFile(filepath.Join(dir, ledgerName))
	var marks []evidence.Mark
	for line := range bytes.Lines(text) {
		var (
			m      evidence.Mark
			what   string
			micros int64
		)
		if _, err := fmt.Sscanln(string(line), &what, &m.Job, &m.Tracker, &m.Task, &m.Attempt, &micros); err != nil {
			return nil, fmt.Errorf("the ledger has the line %q: %w", line, err)
		}
		m.End, m.At = what == "end", time.UnixMicro(micros)
		marks = append(marks, m)
	}
	return marks, err
}
