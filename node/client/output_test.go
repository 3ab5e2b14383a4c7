package client_test

import (
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

var errTrackerGone = connect.NewError(connect.CodeDataLoss, "tracker t1 is gone")

// pieces is what a tracker answers at each offset. At any other, it is gone.
type pieces map[uint64]*api.ReadOutputResponse

func (p pieces) read(req *api.ReadOutputRequest) (*api.ReadOutputResponse, error) {
	if piece, ok := p[req.Offset]; ok {
		return piece, nil
	}
	return nil, errTrackerGone
}

func TestReadOutput(t *testing.T) {
	const succeeded = model.Result_SUCCEEDED
	for name, tc := range map[string]struct {
		stream   model.Stream
		from     uint64
		result   *model.Result
		tracker  pieces
		want     string
		wantLoss string
	}{
		"replicated": {result: &model.Result{Outcome: succeeded, Stdout: []byte("abc"), StdoutSize: 3}, want: "abc"},
		"empty":      {result: &model.Result{Outcome: succeeded}},
		"on the tracker": {
			result:  &model.Result{Outcome: succeeded, StdoutSize: 4},
			tracker: pieces{0: {Data: []byte("ab")}, 2: {Data: []byte("cd"), Offset: 2, Eof: true}},
			want:    "abcd",
		},
		"out of reach": {
			result:   &model.Result{Outcome: succeeded, StdoutSize: 4},
			wantLoss: "cannot read the stdout of task 12: tracker t1 is gone",
		},
		"cut short": {
			result:   &model.Result{Outcome: succeeded, StdoutSize: 4},
			tracker:  pieces{0: {Data: []byte("ab"), Eof: true}},
			want:     "ab",
			wantLoss: "cannot read the stdout of task 12: tracker t1 has only 2 of its 4 bytes",
		},
		"the end of what is replicated": {from: 2, result: &model.Result{Outcome: succeeded, Stdout: []byte("abc"), StdoutSize: 3}, want: "c"},
		"the end of what is on the tracker": {
			from:    2,
			result:  &model.Result{Outcome: succeeded, StdoutSize: 4},
			tracker: pieces{2: {Data: []byte("cd"), Offset: 2, Eof: true}},
			want:    "cd",
		},
		"files that are cut short": {
			stream:   model.Stream_FILES,
			result:   &model.Result{Outcome: succeeded, FilesSize: 4},
			tracker:  pieces{0: {Data: []byte("ab"), Eof: true}},
			want:     "ab",
			wantLoss: "cannot read the files of task 12: tracker t1 has only 2 of its 4 bytes",
		},
		"still running": {tracker: pieces{0: {Data: []byte("ab")}, 2: {Offset: 2}}, want: "ab"},
		"a lost attempt is not taken for a silent one": {
			stream:   model.Stream_STDERR,
			result:   &model.Result{Outcome: model.Result_LOST},
			wantLoss: "cannot read the stderr of task 12: tracker t1 is gone",
		},
		"only the tail of a log is left": {
			stream:   model.Stream_STDERR,
			result:   &model.Result{Outcome: model.Result_FAILED, StderrSize: 104, StderrTail: []byte("tail")},
			want:     "tail",
			wantLoss: "cannot read the stderr of task 12: only its last 4 bytes are available: tracker t1 is gone",
		},
		"a log whose tracker goes midway": {
			stream:   model.Stream_STDERR,
			result:   &model.Result{Outcome: model.Result_FAILED, StderrSize: 104, StderrTail: []byte("tail")},
			tracker:  pieces{0: {Data: []byte("head")}},
			want:     "head",
			wantLoss: "cannot read the stderr of task 12: tracker t1 is gone",
		},
		"a log without its middle": {
			stream:  model.Stream_STDERR,
			result:  &model.Result{Outcome: model.Result_FAILED, StderrSize: 104, StderrTail: []byte("il")},
			tracker: pieces{0: {Data: []byte("head")}, 4: {Data: []byte("tail"), Offset: 100, Eof: true}},
			want:    "head\n[drover: 96 bytes were dropped here]\ntail",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := (&jobtracker{readOutput: tc.tracker.read}).dial(t, client.Config{})
			var got strings.Builder
			err := c.ReadOutput(t.Context(), &got, client.Output{
				Job: jobID, Task: 12, Stream: tc.stream, From: tc.from, Attempt: &model.Attempt{Tracker: "t1", Result: tc.result},
			})
			if got.String() != tc.want {
				t.Errorf("read %q, want %q", got.String(), tc.want)
			}
			if tc.wantLoss == "" {
				must(t, err)
			} else if !errors.Is(err, client.ErrOutputLost) || err.Error() != tc.wantLoss {
				t.Errorf("got error %v, want %s", err, tc.wantLoss)
			}
		})
	}
}

func TestFollowOutputOutlastsItsTracker(t *testing.T) {
	for name, tc := range map[string]struct {
		result  *model.Result
		want    string
		wantErr error
	}{
		"the result holds the rest": {&model.Result{Outcome: model.Result_SUCCEEDED, Stdout: []byte("abcd"), StdoutSize: 4}, "abcd", nil},
		"the attempt is lost":       {&model.Result{Outcome: model.Result_LOST}, "ab", client.ErrOutputLost},
	} {
		t.Run(name, func(t *testing.T) {
			var looks atomic.Int32
			c := (&jobtracker{
				readOutput: pieces{0: {Data: []byte("ab")}}.read,
				getTask: func(*api.GetTaskRequest) (*api.GetTaskResponse, error) {
					attempt := &model.Attempt{}
					if looks.Add(1) > 2 {
						attempt.Result = tc.result
					}
					return &api.GetTaskResponse{Task: &api.Task{State: model.State_RUNNING, Attempts: []*model.Attempt{attempt}}}, nil
				},
			}).dial(t, client.Config{})

			var got strings.Builder
			err := c.FollowOutput(t.Context(), &got, client.Output{Job: jobID, Task: 1, Attempt: &model.Attempt{}})
			if got.String() != tc.want || !errors.Is(err, tc.wantErr) {
				t.Errorf("FollowOutput = %v after %q, want %v after %q", err, got.String(), tc.wantErr, tc.want)
			}
		})
	}
}

func TestFollowOutputWaitsOnceForATracker(t *testing.T) {
	output := client.Output{Job: jobID, Attempt: &model.Attempt{Tracker: "t1", Result: &model.Result{Outcome: model.Result_SUCCEEDED, StdoutSize: 2}}}
	states := [][]*api.Tracker{
		{{Name: "t1", State: "stopping"}},
		{{Name: "t1", State: "active", SilentMs: 60_000}},
		{{Name: "t1", State: "lost", LostMs: 1}, {Name: "t2", State: "active"}},
		{{Name: "t1", State: "active"}},
	}

	t.Run("it comes back", func(t *testing.T) {
		var looks atomic.Int32
		c := (&jobtracker{
			trackers: func() []*api.Tracker { return states[min(int(looks.Add(1)), len(states))-1] },
			readOutput: func(*api.ReadOutputRequest) (*api.ReadOutputResponse, error) {
				if int(looks.Load()) < len(states) {
					return nil, errTrackerGone
				}
				return &api.ReadOutputResponse{Data: []byte("ab"), Eof: true}, nil
			},
		}).dial(t, client.Config{})
		var got strings.Builder
		if err := c.FollowOutput(t.Context(), &got, output); err != nil || got.String() != "ab" {
			t.Errorf("read %q, %v", got.String(), err)
		}
	})

	for name, tc := range map[string]struct {
		trackers  []*api.Tracker
		timeout   time.Duration
		laterLook int32
	}{
		"it stays away":              {nil, 2 * time.Second, 0},
		"it is there, but lacks all": {states[3], time.Minute, 1},
	} {
		t.Run(name, func(t *testing.T) {
			var looks atomic.Int32
			c := (&jobtracker{
				trackers:   func() []*api.Tracker { looks.Add(1); return tc.trackers },
				readOutput: pieces{}.read,
			}).dial(t, client.Config{Timeout: tc.timeout})
			for range 2 {
				looks.Store(0)
				if err := c.FollowOutput(t.Context(), io.Discard, output); !errors.Is(err, client.ErrOutputLost) {
					t.Fatal(err)
				}
			}
			if n := looks.Load(); n > tc.laterLook {
				t.Errorf("the second output looked for the tracker %d times", n)
			}
		})
	}
}

func TestATaskWithNoAttemptHasNoOutput(t *testing.T) {
	pending := &api.Task{Number: 3}
	if err := new(client.Client).ReadOutput(t.Context(), io.Discard, client.Output{Job: "1", Task: pending.Number, Attempt: pending.Last()}); !errors.Is(err, client.ErrNotFound) {
		t.Errorf("got %v", err)
	}
}
