package ui

import (
	"testing"
	"time"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

func TestAnOldSampleDoesNotPassForCurrent(t *testing.T) {
	began := time.Unix(1000, 0)
	v := &taskSample{
		job:   &api.Job{State: model.State_RUNNING, Counts: &model.Counts{Failed: 1}},
		began: began,
		tasks: map[uint64]*api.Task{8: {Index: 7, State: model.State_FAILED}},
	}
	for failed, want := range map[uint32]uint32{1: 7, 2: 0} {
		if got := v.firstIn(model.State_FAILED, &model.Counts{Failed: failed}); got != want {
			t.Errorf("with %d failed by now, the search starts at %d, not %d", failed, got, want)
		}
	}
	for age, want := range map[time.Duration]int64{time.Second: 0, time.Minute: began.UnixMilli()} {
		if got := v.asOf(began.Add(age)); got != want {
			t.Errorf("after %s it is as of %d, not %d", age, got, want)
		}
	}
}
