package model

// An EventKind says what an Event tells of.
type EventKind uint8

// The kinds of event, with the fields that each sets.
const (
	JobSubmitted    EventKind = iota + 1 // Job
	JobEnded                             // Job, State, Reason
	AttemptLaunched                      // Job, Attempt, Tracker
	AttemptEnded                         // Job, Attempt, Tracker, Result, and the task's new State
	TrackerJoined                        // Tracker
	TrackerLost                          // Tracker, Reason
)

// An Event is something that a command made happen.
type Event struct {
	Kind    EventKind
	State   State
	Job     JobID
	Attempt AttemptID
	Tracker string
	Result  *Result
	Reason  string
}
