package model

import "time"

// DefaultKillGrace is how long an attempt has between SIGTERM and SIGKILL, unless its job says otherwise.
const DefaultKillGrace = 5 * time.Second

// Timing returns what the controls say of when attempts are warned and ended.
func (c *Controls) Timing() *Timing {
	t := &Timing{LimitMs: c.GetTimeLimitMs(), KillGraceMs: DefaultKillGrace.Milliseconds(), WarnSignal: c.GetWarnSignal(), WarnBeforeMs: c.GetWarnBeforeMs()}
	if c != nil && c.KillGraceMs != nil {
		t.KillGraceMs = *c.KillGraceMs
	}
	if t.LimitMs > 0 && t.WarnBeforeMs >= t.LimitMs { // the limit has been lowered since
		t.WarnBeforeMs = t.LimitMs / 2
	}
	return t
}

// EffectiveTiming returns when the attempt is to be warned and ended.
func (a *Assignment) EffectiveTiming() *Timing {
	if a.GetTiming() != nil {
		return a.Timing
	}
	return &Timing{LimitMs: a.GetTimeLimitMs(), KillGraceMs: DefaultKillGrace.Milliseconds()}
}
