package record

import (
	"math/bits"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

// inheritingFormat is the first format in which a retry's record has the tasks that it inherited.
const inheritingFormat = 2

// An Inheritance returns the task that a retry inherited at an index, with its InheritedFrom set. The task
// has no attempts if they are gone.
type Inheritance func(index uint32) (*model.Task, error)

// TakesInheritance reports whether a job's record is to hold tasks of earlier jobs.
func TakesInheritance(view *fsm.View, job fsm.Job) bool {
	return view.Format() >= inheritingFormat && len(job.Spec.Retry.GetInherited()) > 0
}

// writeInherited writes the tasks whose bits are set in a retry's spec.
func (w *blockWriter) writeInherited(view *fsm.View, job fsm.Job, inheritance Inheritance) []*Block {
	tasks, first := taskWriter{blockWriter: w}, uint32(0)
	for _, ref := range job.Spec.Retry.GetInherited() {
		for _, set := range view.Chunk(ref).Data {
			for ; set != 0 && w.err == nil; set &= set - 1 {
				tasks.addInherited(first+uint32(bits.TrailingZeros8(set)), inheritance)
			}
			first += 8
		}
	}
	return tasks.close()
}

func (w *taskWriter) addInherited(index uint32, inheritance Inheritance) {
	var task *model.Task
	if task, w.err = inheritance(index); w.err != nil || len(task.Attempts) == 0 {
		return
	}
	var encoded []byte
	if encoded, w.err = proto.Marshal(task); w.err == nil {
		w.add(index, encoded)
	}
}
