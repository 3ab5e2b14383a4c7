package fsm

import (
	"iter"

	"github.com/drover/drover/fsm/model"
)

// Account returns who a user's tasks run as on a tracker that keeps users apart, or nil.
func (v *View) Account(user string) *model.Account { return v.state.Account(user) }

// MayRunOn reports whether a tracker's Isolation lets it run a user's tasks.
func (v *View) MayRunOn(user string, t *model.Tracker) bool { return v.state.MayRunOn(user, t) }

// UsersWithoutUID yields the users who have no private uid. There are any only in format 1, and
// while users.private-uids is used up.
func (v *View) UsersWithoutUID() iter.Seq2[string, struct{}] { return v.state.UsersWithoutUID() }

// AssignUIDs gives private uids to the users who have none, as far as the plan has room.
func (p *Plan) AssignUIDs() {
	for p.draft.Format() >= 2 {
		command := p.nextUIDCommand()
		if command == nil || CostOf(command) > p.Room() {
			return
		}
		p.Add(command)
	}
}

func (p *Plan) nextUIDCommand() *model.Command {
	for user := range p.draft.UsersWithoutUID() {
		if uid, ok := p.draft.NextUID(p.draft.Settings().PrivateUIDs); ok {
			return &model.Command{Kind: &model.Command_AssignUid{AssignUid: &model.AssignUID{User: user, Uid: uid}}}
		}
		break
	}
	return nil
}
