package queue

import (
	"fmt"
	"slices"
	"strings"
)

// A State is one of Slurm's job states. Their order is that of squeue's rows.
type State int

// The states that a job can have on Drover.
const (
	Completing State = iota
	Pending
	Running
	Completed
	Cancelled
	Failed
	Timeout
	NodeFail
	OutOfMemory
)

// stateNames are indexed by State. No job on Drover is ever in one of those that follow, but clients ask for them.
var stateNames = [][2]string{
	{"COMPLETING", "CG"}, {"PENDING", "PD"}, {"RUNNING", "R"}, {"COMPLETED", "CD"}, {"CANCELLED", "CA"}, {"FAILED", "F"},
	{"TIMEOUT", "TO"}, {"NODE_FAIL", "NF"}, {"OUT_OF_MEMORY", "OOM"},

	{"BOOT_FAIL", "BF"}, {"CONFIGURING", "CF"}, {"DEADLINE", "DL"}, {"PREEMPTED", "PR"}, {"RESV_DEL_HOLD", "RD"}, {"REQUEUE_FED", "RF"},
	{"REQUEUE_HOLD", "RH"}, {"REQUEUED", "RQ"}, {"RESIZING", "RS"}, {"REVOKED", "RV"}, {"SIGNALING", "SI"}, {"SPECIAL_EXIT", "SE"},
	{"STAGE_OUT", "SO"}, {"STOPPED", "ST"}, {"SUSPENDED", "S"},
}

func (s State) String() string { return stateNames[s][0] }

// Code is the state's short name, such as PD.
func (s State) Code() string { return stateNames[s][1] }

// Ended reports whether the state is final.
func (s State) Ended() bool { return s >= Completed && s <= OutOfMemory }

// ParseStates reads names or codes in any letter case, and "all".
func ParseStates(names []string) (states []State, _ error) {
	for _, name := range names {
		before := len(states)
		for state, known := range stateNames {
			if strings.EqualFold(name, "all") || slices.Contains(known[:], strings.ToUpper(name)) {
				states = append(states, State(state))
			}
		}
		if len(states) == before {
			return nil, fmt.Errorf("Invalid job state specified: %.40s (give all, or one such as PENDING, RUNNING, COMPLETED, FAILED or CANCELLED)", name)
		}
	}
	return states, nil
}
