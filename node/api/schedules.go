package api

import "github.com/drover/drover/fsm/model"

// Key returns USER/NAME, which names the schedule for any caller.
func (s *Schedule) Key() string {
	return (&model.ScheduleID{User: s.GetUser(), Name: s.GetName()}).Key()
}
