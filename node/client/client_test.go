package client_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
	"github.com/drover/drover/node/jobspec"
)

func TestSubmitDeliversEveryChunk(t *testing.T) {
	for lines, wantRiding := range map[int]bool{3: true, 50_000: false} {
		t.Run(fmt.Sprint(lines, " lines"), func(t *testing.T) {
			var items strings.Builder
			for i := range lines {
				fmt.Fprintf(&items, "item number %d\n", i)
			}
			job := jobspec.New("echo", "{}")
			must(t, job.SetLines(strings.NewReader(items.String())))

			var stored sync.Map
			c := (&jobtracker{
				putChunk: func(req *api.PutChunkRequest) (*api.PutChunkResponse, error) {
					stored.Store(string(req.Chunk.Ref().Digest), true)
					return &api.PutChunkResponse{}, nil
				},
				submit: func(req *api.SubmitRequest) (*api.SubmitResponse, error) {
					if riding := len(req.Chunks) > 0; riding != wantRiding {
						t.Errorf("%d chunks ride in the submit", len(req.Chunks))
					}
					for _, chunk := range req.Chunks {
						stored.Store(string(chunk.Ref().Digest), true)
					}
					for i, ref := range req.Spec.Items {
						if _, ok := stored.Load(string(ref.Digest)); !ok {
							t.Errorf("chunk %d never came", i)
						}
					}
					return &api.SubmitResponse{Job: jobID}, nil
				},
			}).dial(t, client.Config{})

			res, err := c.Submit(t.Context(), job, "")
			if err != nil || res.Job != jobID {
				t.Fatalf("Submit = %v, %v", res, err)
			}
		})
	}
}

func TestUnansweredSubmitRepeatsOneKeyAndTellsIt(t *testing.T) {
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	var tries atomic.Int32
	keys := make(chan string, 3)
	c := (&jobtracker{submit: func(req *api.SubmitRequest) (*api.SubmitResponse, error) {
		if tries.Add(1) > 3 {
			giveUp()
		} else {
			keys <- req.IdempotencyKey
		}
		return nil, errNoLeader
	}}).dial(t, client.Config{})

	_, err := c.Submit(ctx, jobspec.New("true"), "")
	unknown, ok := errors.AsType[*client.UnknownOutcomeError](err)
	if !ok || !errors.Is(err, client.ErrNoAnswer) || unknown.IdempotencyKey == "" {
		t.Fatalf("Submit = %#v", err)
	}
	for range 3 {
		if key := <-keys; key != unknown.IdempotencyKey {
			t.Errorf("sent the key %q, but told of %q", key, unknown.IdempotencyKey)
		}
	}
}

func TestErrorsHaveAKindAndTheServersWords(t *testing.T) {
	for code, want := range map[connect.Code]error{
		connect.CodeNotFound:          client.ErrNotFound,
		connect.CodeInvalidArgument:   client.ErrRefused,
		connect.CodeResourceExhausted: client.ErrRefused,
		connect.CodePermissionDenied:  client.ErrRefused,
		connect.CodeDataLoss:          client.ErrOutputLost,
	} {
		c := (&jobtracker{getJob: func(*api.GetJobRequest) (*api.GetJobResponse, error) {
			return nil, connect.NewError(code, "the reason")
		}}).dial(t, client.Config{})
		if _, err := c.Job(t.Context(), "7"); !errors.Is(err, want) || err.Error() != "the reason" {
			t.Errorf("%v came out as %q, want kind %q", code, err, want)
		}
	}
}

func TestForeignKeyEndsEvenAWait(t *testing.T) {
	_, foreign := newKeys(t)
	c := new(jobtracker).dial(t, client.Config{Key: foreign})
	if _, err := c.Wait(t.Context(), "7", nil); !errors.Is(err, client.ErrForeignKey) {
		t.Fatalf("Wait = %v", err)
	}
}

func TestOnlyAWaitOutlastsTheTimeout(t *testing.T) {
	var healed atomic.Bool
	c := (&jobtracker{getJob: func(*api.GetJobRequest) (*api.GetJobResponse, error) {
		if !healed.Load() {
			return nil, errNoLeader
		}
		return &api.GetJobResponse{Job: &api.Job{Id: jobID, State: model.State_FAILED}}, nil
	}}).dial(t, client.Config{Timeout: 50 * time.Millisecond, OnOutage: func(error) { healed.Store(true) }})

	if _, err := c.Job(t.Context(), "7"); !errors.Is(err, client.ErrNoAnswer) {
		t.Fatalf("Job = %v", err)
	}
	if job, err := c.Wait(t.Context(), "7", nil); err != nil || job.State != model.State_FAILED {
		t.Fatalf("Wait = %v, %v", job, err)
	}
}

func TestJobsReadsEveryPage(t *testing.T) {
	pages := map[string]*api.ListJobsResponse{
		"":  {Jobs: []*api.Job{{Id: "c"}, {Id: "b"}}, NextPageToken: "x"},
		"x": {NextPageToken: "y"},
		"y": {Jobs: []*api.Job{{Id: "a"}}},
	}
	c := (&jobtracker{listJobs: func(req *api.ListJobsRequest) (*api.ListJobsResponse, error) {
		return pages[req.PageToken], nil
	}}).dial(t, client.Config{})

	var got string
	for job, err := range c.Jobs(t.Context(), client.JobFilter{All: true}) {
		must(t, err)
		got += job.Id
	}
	if got != "cba" {
		t.Errorf("got jobs %q", got)
	}
}

// killedJob has a million tasks, of which the first, second and fourth ran to
// their end. It lists two at a time, and only to the job's full id.
func killedJob(t *testing.T) *jobtracker {
	states := []model.State{model.State_SUCCEEDED, model.State_FAILED, model.State_KILLED, model.State_SUCCEEDED}
	job := &api.Job{Id: jobID, State: model.State_KILLED, Counts: &model.Counts{Succeeded: 2, Failed: 1, Killed: 999_997}}
	return &jobtracker{listTasks: func(req *api.ListTasksRequest) (*api.ListTasksResponse, error) {
		if req.From > 0 && req.Job != jobID {
			t.Errorf("a later page asks for job %q", req.Job)
		}
		page := &api.ListTasksResponse{Job: job, Next: req.From + 2}
		if int(req.From) == len(states) {
			if req.Follow {
				t.Error("followed tasks that can only have been killed")
			}
			page.Next = job.Counts.Total()
			return page, nil
		}
		for i := req.From; i < page.Next; i++ {
			if len(req.States) == 0 || slices.Contains(req.States, states[i]) {
				page.Tasks = append(page.Tasks, &api.Task{Index: i, Number: uint64(i + 1), State: states[i]})
			}
		}
		return page, nil
	}}
}

func TestTasksGoesPastEmptyPages(t *testing.T) {
	var got []uint64
	for task, err := range killedJob(t).dial(t, client.Config{}).Tasks(t.Context(), "7", model.State_KILLED) {
		must(t, err)
		got = append(got, task.Number)
	}
	if !slices.Equal(got, []uint64{3}) {
		t.Errorf("got tasks %v", got)
	}
}

func TestFollowVisitsTasksThatRanToTheirEnd(t *testing.T) {
	var got []uint64
	job, err := killedJob(t).dial(t, client.Config{}).Follow(t.Context(), "7", func(_ *api.Job, tasks []*api.Task) error {
		for _, task := range tasks {
			got = append(got, task.Number)
		}
		return nil
	})
	if err != nil || job.State != model.State_KILLED || !slices.Equal(got, []uint64{1, 2, 4}) {
		t.Errorf("Follow = %v, %v, after tasks %v", job, err, got)
	}
}

func TestTransferNamesTheLeaderToReplace(t *testing.T) {
	c := (&jobtracker{transfer: func(req *api.TransferRequest) (*api.TransferResponse, error) {
		return &api.TransferResponse{Leader: "not " + req.From}, nil
	}}).dial(t, client.Config{})
	if leader, err := c.Transfer(t.Context(), ""); err != nil || leader != "not jt1" {
		t.Errorf("Transfer = %q, %v", leader, err)
	}
}

func TestStatusGivesUsedSlotsWhoeverAnswers(t *testing.T) {
	for name, tc := range map[string]struct {
		leader string
		format uint32
		want   []uint32 // by the cluster, and by each user
	}{
		"a leader, whose word holds": {"jt1", 2, []uint32{0, 0, 0}},
		"an older leader":            {"jt1", 0, []uint32{8, 3, 8}},
		"no leader":                  {"", 2, []uint32{8, 3, 8}},
	} {
		t.Run(name, func(t *testing.T) {
			sent := &api.StatusResponse{Leader: tc.leader, Format: tc.format, Slots: 8, Shares: []*api.Share{{Slots: 3}, {Slots: 40}}}
			s, err := (&jobtracker{status: sent}).dial(t, client.Config{}).Status(t.Context())
			must(t, err)
			if got := []uint32{s.UsedSlots, s.Shares[0].UsedSlots, s.Shares[1].UsedSlots}; !slices.Equal(got, tc.want) {
				t.Errorf("got %v, want %v", got, tc.want)
			}
		})
	}
}
