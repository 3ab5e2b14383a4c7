package api

import "github.com/drover/drover/fsm/model"

// Record returns what says which jobs suit the tracker: its labels, and all that it has for tasks.
func (t *Tracker) Record() *model.Tracker {
	return &model.Tracker{Host: t.Host, Rack: t.Rack, Labels: t.Labels, Slots: t.Slots, MemoryBytes: t.MemoryBytes, Gpus: t.Gpus}
}

// Lost reports whether the cluster has given the tracker up, and only keeps it in sight.
func (t *Tracker) Lost() bool { return t.GetState() == "lost" }
