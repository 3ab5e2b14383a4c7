package model

import (
	"crypto/sha256"
	"encoding/base32"
	"fmt"
)

// Key is how events and messages name a schedule: USER/NAME.
func (id *ScheduleID) Key() string { return id.GetUser() + "/" + id.GetName() }

// ID returns the schedule's id.
func (s *Schedule) ID() *ScheduleID { return &ScheduleID{User: s.User, Name: s.Name} }

// KeyOfTick returns the idempotency key of the job for a tick. It has the form of a generated key, so that
// it does not count against the user's quota.
func (s *Schedule) KeyOfTick(tickMS int64) string {
	digest := sha256.Sum256(fmt.Append(nil, s.Name, s.AddedMs, s.Fired, tickMS))
	return base32.StdEncoding.EncodeToString(digest[:])[:generatedKeyBytes]
}
