package apiserver

import (
	"fmt"

	"github.com/dustin/go-humanize/english"

	"github.com/drover/drover/cluster"
	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobtracker/leader"
)

// requireFormat refuses a feature of a format that the cluster has not reached. A command that has a field of that
// format needs no such check.
func (s *Server) requireFormat(needed uint32) error {
	if active := s.FSM.View().Format(); active < needed {
		return &fsm.FormatError{Needed: needed, Active: active}
	}
	return nil
}

// upgradeAdvice says what an admin must do for the cluster to move to a newer format.
func upgradeAdvice(format uint32, jobtrackers []cluster.Member) string {
	var old, down []string
	for _, m := range jobtrackers {
		if m.Format != 0 && m.Format < format {
			old = append(old, m.Name)
		} else if !m.Up {
			down = append(down, m.Name)
		}
	}
	switch {
	case len(old) > 0:
		return "upgrade " + named("jobtracker", old)
	case len(down) > 0:
		return "upgrade and start " + named("jobtracker", down)
	default:
		return "all jobtrackers are upgraded, so the cluster will move to the new format in a moment"
	}
}

// warnOfUpgrade warns of the daemons that still run an older release.
func (r report) warnOfUpgrade(jobtrackers []cluster.Member, trackers []leader.TrackerStatus) {
	var newest uint32
	for _, m := range jobtrackers {
		newest = max(newest, m.Format)
	}
	if r.Format < newest {
		r.warn("the cluster stays at format %d, without the features of format %d, until every jobtracker supports that; %s", r.Format, newest, upgradeAdvice(newest, jobtrackers))
	}
	var old []string
	for _, t := range trackers {
		if t.NewestFormat() < model.Format {
			old = append(old, t.Name)
		}
	}
	if len(old) > 0 {
		r.warn("upgrade %s; a tracker of an older release runs only the jobs that use no newer feature", named("tracker", old))
	}
}

// named gives, for example, "trackers a and b". It cuts a long list short.
func named(noun string, names []string) string {
	const most = 5
	noun = english.PluralWord(len(names), noun, "")
	if len(names) > most {
		names = append(names[:most:most], fmt.Sprint(len(names)-most, " more"))
	}
	return noun + " " + english.WordSeries(names, "and")
}
