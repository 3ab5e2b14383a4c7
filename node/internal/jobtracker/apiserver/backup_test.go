package apiserver

import (
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

func TestBackupHasTheActiveFormat(t *testing.T) {
	machine := fsm.New(func(err error) { t.Error(err) })
	if got := backupHeader(machine.View(), nil).Format; got != model.FirstFormat {
		t.Errorf("before the format has risen, a backup has format %d", got)
	}

	plan := machine.View().Plan(1, 0, time.Now())
	plan.RaiseFormat(model.Format, "writer")
	entry, err := proto.Marshal(plan.Entry())
	if err != nil {
		t.Fatal(err)
	}
	machine.Apply(&raft.Log{Index: 1, Term: 1, Data: entry})
	if got := backupHeader(machine.View(), nil).Format; got != model.Format {
		t.Errorf("after the format has risen, a backup has format %d", got)
	}
}
