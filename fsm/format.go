package fsm

import (
	"fmt"

	"github.com/drover/drover/fsm/model"
)

// A FormatError refuses a command that the cluster's active format cannot hold.
type FormatError struct{ Needed, Active uint32 }

func (e *FormatError) Error() string {
	return fmt.Sprintf("this needs format %d, and the cluster is at format %d", e.Needed, e.Active)
}

// Format is the cluster's active format: the one that it writes.
func (v *View) Format() uint32 { return v.state.Format() }

// RaiseFormat makes a format the active one, unless that is as new already. Every jobtracker
// must support it, since one that does not will stop at this entry. historyWriter is a new
// random id: see View.HistoryWriter.
func (p *Plan) RaiseFormat(format uint32, historyWriter string) {
	if format > p.draft.Format() {
		p.Add(&model.Command{Kind: &model.Command_RaiseFormat{RaiseFormat: &model.RaiseFormat{Format: format, HistoryWriter: historyWriter}}})
		p.entry.Format = p.draft.Format()
	}
}
