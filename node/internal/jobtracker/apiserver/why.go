package apiserver

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"sync"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

// These limits keep an explanation quick and short, however many tasks have failed.
const (
	maxGrouped = 10_000
	maxGroups  = 20
	maxNamed   = 10
	maxEndings = 5
)

// variableParts matches numbers and quoted strings. Lines of stderr are compared without them,
// so that "KeyError: 'a'" and "KeyError: 'b'" count as one kind of failure.
var variableParts = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\d+|'[^']*'|"[^"]*"`) })

// escapeSequences matches what sets a terminal's colours, or moves its cursor.
var escapeSequences = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[[ -?]*[@-~]`) })

func (s jobsService) ExplainJob(ctx context.Context, req *api.ExplainJobRequest) (*api.ExplainJobResponse, error) {
	j, err := s.watchJob(ctx, req.Job, 0, nil)
	if err != nil {
		return nil, err
	}
	res := &api.ExplainJobResponse{Job: j.describe(), Ungrouped: j.Counts.Failed, RetryRefusal: s.retryRefusal(ctx, j)}
	if !j.State.Finished() {
		if res.Waits, err = s.Leader.Why(ctx, j.ID()); err != nil {
			return nil, err
		}
	}
	if j.Counts.Failed == 0 && !j.mayLoseResults() {
		return res, nil
	}
	if j, err = s.openRecord(ctx, j); connect.CodeOf(err) == connect.CodeNotFound {
		return res, nil // its state and its reason are still worth having
	} else if err != nil {
		return nil, err
	}
	res.Job = j.describe()
	missing, err := s.missingResults(ctx, j)
	if errors.Is(err, errHoldersUnknown) {
		return nil, err
	} else if err != nil {
		res.Waits = append(res.Waits, "its results cannot be looked for now: "+errorText(err))
	}
	res.Missing = uint32(len(missing))
	for _, index := range missing[:min(len(missing), maxNamed)] {
		res.FirstMissing = append(res.FirstMissing, j.spec.TaskName(index))
	}
	owned := requireOwner(ctx, j, readItsOutput) == nil
	groups, err := groupFailures(j, owned)
	if err != nil {
		return nil, err
	}
	for _, g := range groups[:min(len(groups), maxGroups)] {
		if g.Example, err = s.retryChainOf(j).describe(ctx, g.index, g.task, owned); err != nil {
			return nil, err
		}
		if !owned {
			hideStatus(g.Example)
		}
		if g.Tasks == 1 {
			g.Tracker = ""
		}
		g.keepCommonestEndings()
		res.Failures, res.Ungrouped = append(res.Failures, g.FailureGroup), res.Ungrouped-g.Tasks
	}
	return res, nil
}

// A group collects the failed tasks that have one cause. index and task are the first of them.
type group struct {
	*api.FailureGroup
	index   uint32
	task    *model.Task
	endings map[string]*api.Ending
}

// groupFailures returns the groups, the largest first.
func groupFailures(j job, withEndings bool) (groups []*group, err error) {
	byCause, left := map[string]*group{}, maxGrouped
	var damaged error
	err = j.scan(model.State_FAILED, func(index uint32, encoded []byte) bool {
		task := new(model.Task)
		if damaged = proto.Unmarshal(encoded, task); damaged != nil {
			return false
		}
		last, name := task.Last(), j.spec.TaskName(index)
		g := byCause[last.GetResult().GetCause()]
		if g == nil {
			g = &group{&api.FailureGroup{Cause: last.GetResult().GetCause(), Tracker: last.GetTracker()}, index, task, map[string]*api.Ending{}}
			byCause[g.Cause], groups = g, append(groups, g)
		}
		if g.add(name, last); withEndings {
			g.addEnding(name, last.GetResult().GetStderrTail())
		}
		left--
		return left > 0
	})
	if connect.CodeOf(err) == connect.CodeNotFound {
		err = nil // the failures that a reduced record lacks count as ungrouped
	}
	slices.SortStableFunc(groups, func(a, b *group) int { return cmp.Compare(b.Tasks, a.Tasks) })
	return groups, cmp.Or(err, j.recordError(damaged))
}

func (g *group) add(name string, last *model.Attempt) {
	if g.Tasks++; len(g.First) < maxNamed {
		g.First = append(g.First, name)
	}
	if last.GetTracker() != g.Tracker {
		g.Tracker = ""
	}
}

// addEnding counts the last line of a task's stderr, together with the lines that resemble it.
func (g *group) addEnding(name string, stderr []byte) {
	var line, text []byte
	for len(text) == 0 {
		if stderr = bytes.TrimSpace(stderr); len(stderr) == 0 {
			return
		}
		start := bytes.LastIndexAny(stderr, "\r\n") + 1
		stderr, line = stderr[:start], stderr[start:]
		text = bytes.TrimSpace(escapeSequences().ReplaceAll(line, nil))
	}
	pattern := string(variableParts().ReplaceAll(text[:min(len(text), 120)], nil))
	e := g.endings[pattern]
	if e == nil {
		e = &api.Ending{Task: name, Line: line}
		g.endings[pattern], g.Endings = e, append(g.Endings, e)
	} else if e.Tasks < maxNamed {
		e.Others = append(e.Others, name)
	}
	e.Tasks++
}

func (g *group) keepCommonestEndings() {
	slices.SortStableFunc(g.Endings, func(a, b *api.Ending) int { return cmp.Compare(b.Tasks, a.Tasks) })
	kept := min(len(g.Endings), maxEndings)
	for _, e := range g.Endings[kept:] {
		g.OtherEndings, g.OtherEndingsTasks = g.OtherEndings+1, g.OtherEndingsTasks+e.Tasks
	}
	g.Endings = g.Endings[:kept]
}
