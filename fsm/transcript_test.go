package fsm_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

// TestTranscripts runs the stories in testdata; -rewrite records them anew. Job j1
// is the first submitted, and j1/2.0 is the first attempt at its second task.
//
//	submit [tasks=N] [retries=N] [on-lost=fail] [user=U] [key=K] [format=N] [attachment]
//	       [maps=N] [reduces=N] [tolerate=PERCENT] [output=URL]
//	       [CONTROL...] [require=(K=V,...)] [near=HOST] [after=JOB] [after-any=JOB] [speculate] [inherits=(TASK,...)]
//	       [after-each=(JOB,...)] [after-fail=JOB] [singleton] [name=NAME] [avoid=(K=V,...)] [exclusive] [preemptible]
//	update JOB CONTROL... [admin]
//	signal JOB|TASK name=SIGNAL
//	requeue JOB|TASK
//	usage since=DURATION
//	schedule add|pause|resume|run|remove name=NAME [every=DURATION] [overlap] [CONTROL...]
//	fire [clock=OFFSET] [new-leader]
//	why JOB
//	graylist
//	lost
//	kill JOB|TASK|ATTEMPT
//	discard JOB
//	drain TRACKER [now]
//	resume TRACKER
//	forget TRACKER
//	safemode enter|leave
//	add-user NAME key=KEY
//	revoke KEY
//	backup
//	lose-cluster [first-format]
//	raise-format
//	restore [cut] [key=KEY]
//	keys
//	show JOB
//	set KEY=VALUE...
//	wait DURATION
//	sweep [silent=(TRACKER:DURATION,...)] [gone=(TRACKER,...)] [leading=DURATION]
//	store [catalogs=(PLACE,...)]
//	retire
//	where JOB...
//	replay
//	heartbeat TRACKER[@RUN] [slots=N] [depth=N] [replaces=RUN] [OUTCOME=(ATTEMPT,...)]
//	          [copying=(ATTEMPT,...)] [forgets=(ATTEMPT,...)] [invents=(ATTEMPT,...)] [stopping] [goodbye] [reply-lost] [ack=N] [restarts=N]
//	          [counts=(NAME,...)] [counters=N] [unfetched=(ATTEMPT,...)] [digest=N] [fatal] [shared-file-changed]
//	          [format=N] [host=H] [rack=R] [gpus=(ID,...)] [memory=N] [labels=(K=V,...)] [took=DURATION] [cpu=DURATION] [beside=(TRACKER,...)]
//
// A CONTROL is a field of model.Controls, as in cpus=2. The trackers beside one have heartbeats waiting too.
// A submit with a format has a field that only that format knows.
// A MapReduce job's tasks are its maps, its reduces and its publisher, in that order. counts,
// counters (that many new ones) and unfetched go with each report of their heartbeat.
// sweep, store and retire run the sweepers; the first of the catalogs is the leader's.
// A tracker remembers its last reply and its attempts, as a real one does.
func TestTranscripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		s := &story{replicas: newReplicas(t), trackers: map[string]*tracker{}}
		datadriven.RunTest(t, path, s.step)
	})
}

type story struct {
	*replicas
	trackers  map[string]*tracker
	catalog   []*model.Job
	backup    []byte
	scheduler fsm.Scheduler
	out       strings.Builder
}

type tracker struct {
	self *model.Tracker
	ack  uint64
	held map[model.AttemptID]model.Amount
}

func (s *story) say(format string, args ...any) { fmt.Fprintf(&s.out, format+"\n", args...) }

func (s *story) step(t *testing.T, d *datadriven.TestData) string {
	s.out.Reset()
	switch d.Cmd {
	case "submit":
		s.submit(t, d)
	case "kill":
		s.kill(t, d.CmdArgs[0].Key)
	case "discard":
		s.narrate(s.do(&model.Command{Kind: &model.Command_KillJob{KillJob: &model.KillJob{Job: uint64(parseJob(t, d.CmdArgs[0].Key)), Discard: true, Reason: "discarded"}}}))
	case "drain", "resume", "forget", "safemode", "add-user", "revoke":
		s.administer(d)
	case "backup":
		s.takeBackup(t)
	case "lose-cluster":
		s.loseCluster(t, d)
	case "raise-format":
		s.narrate(s.raiseFormat())
	case "keys":
		s.listKeys()
	case "restore":
		s.restore(d)
	case "update":
		update := &model.UpdateJob{Job: uint64(parseJob(t, d.CmdArgs[0].Key)), Change: controlsOf(t, d), By: "ann"}
		if d.HasArg("admin") {
			update.By, update.Admin = admin, true
		}
		s.admit(&model.Command{Kind: &model.Command_UpdateJob{UpdateJob: update}})
	case "signal", "requeue":
		s.instruct(t, d)
	case "usage":
		s.showUsage(t, d)
	case "schedule":
		s.schedule(t, d)
	case "fire":
		s.fire(t, d)
	case "why":
		for _, reason := range s.plan().Why(&s.scheduler, conditions(0), parseJob(t, d.CmdArgs[0].Key)) {
			s.say("%s", reason)
		}
	case "graylist":
		faults, gray := s.View().Faults(s.now)
		s.say("faults: %v, graylisted: %v", faults, gray)
	case "lost":
		for name, loss := range s.View().Losses() {
			s.say("%s since %s: %s", name, time.Duration(loss.At), loss.Reason)
		}
		for _, stuck := range s.View().Stuck(&s.scheduler, conditions(0)) {
			s.say("j%d is stuck: %s", stuck.Job.Number(), stuck.Reason)
		}
	case "show":
		s.show(parseJob(t, d.CmdArgs[0].Key))
	case "sweep":
		s.sweep(t, d)
	case "set":
		s.set(d)
	case "wait":
		s.now += parseDuration(t, d.CmdArgs[0].Key)
		s.say("it is %s", s.now)
	case "store":
		s.store(t, d)
	case "retire":
		s.retire()
	case "where":
		s.where(t, d)
	case "replay":
		s.narrate(s.commit(s.last))
	case "heartbeat":
		s.heartbeat(t, d)
	default:
		d.Fatalf(t, "unknown command")
	}
	return cmp.Or(s.out.String(), "nothing happens")
}

func (s *story) submit(t *testing.T, d *datadriven.TestData) {
	var retries uint64
	tasks, user, key := uint64(1), "ann", d.Pos
	d.MaybeScanArgs(t, "tasks", &tasks)
	d.MaybeScanArgs(t, "retries", &retries)
	d.MaybeScanArgs(t, "user", &user)
	d.MaybeScanArgs(t, "key", &key)
	spec := arraySpec(tasks)
	if spec.Retries = uint32(retries); d.HasArg("on-lost") {
		spec.OnLost = model.JobSpec_FAIL
	}
	if d.HasArg("attachment") {
		spec.Attachments = []*model.Attachment{{Name: []byte("kit"), Source: &model.Attachment_Url{Url: "s3://bucket/kit"}}}
	}
	var format int
	if d.MaybeScanArgs(t, "format", &format) {
		spec.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, protowire.Number(100*format), protowire.VarintType), 1))
	}
	plan, submit := s.plan(), submitJob(user, key, spec, append(makeMapReduce(t, d, spec), setPolicy(t, d, spec)...)...)
	if err := plan.Admit(submit); err != nil {
		s.say("refused: %v", err)
		return
	}
	results := s.commit(plan.Entry())
	if s.narrate(results); len(results[0].Events) == 0 && results[0].Err == nil {
		s.say("j%d exists", results[0].Job.Number())
	}
}

func (s *story) heartbeat(t *testing.T, d *datadriven.TestData) {
	var depth int
	d.MaybeScanArgs(t, "depth", &depth)
	callers := []*tracker{s.tracker(t, d)}
	calls := []*model.Heartbeat{callers[0].heartbeat(t, d)}
	for _, name := range list(d, "beside") {
		callers, calls = append(callers, s.trackers[name]), append(calls, s.trackers[name].heartbeat(t, new(datadriven.TestData)))
	}

	plan, waiting := s.plan(), map[string]bool{}
	var offers []fsm.Offer
	for _, hb := range calls {
		hearing := plan.AddHeartbeat(hb)
		if waiting[hb.Tracker.Name] = hearing.InSync; hearing.InSync && !hb.Stopping {
			offers = append(offers, fsm.Offer{Tracker: hb.Tracker.Name, Free: hearing.Free})
		}
	}
	c := conditions(depth, offers...)
	c.Wall, c.Ended = epoch.Add(s.now), map[string][]*model.AttemptRef{calls[0].Tracker.Name: calls[0].Copying}
	plan.Preempt(&s.scheduler, c)
	plan.Answer(&s.scheduler, c, func(name string) bool { return waiting[name] })
	s.narrate(s.commit(plan.Entry()))

	for i, hb := range calls {
		orders := s.View().Orders(hb)
		if i == 0 {
			s.say("-> %s", describeOrders(orders))
		}
		if !d.HasArg("reply-lost") {
			callers[i].obey(orders)
		}
	}
}

func (s *story) tracker(t *testing.T, d *datadriven.TestData) *tracker {
	who := d.CmdArgs[0].Key
	if s.trackers[who] == nil {
		name, run, _ := strings.Cut(who, "@")
		slots := 1
		d.MaybeScanArgs(t, "slots", &slots)
		self := &model.Tracker{
			Name: name, Incarnation: uint64(cmp.Or(run, "1")[0] - '0'), Host: "host-" + name, Slots: uint32(slots), Gpus: list(d, "gpus"), Labels: list(d, "labels"),
		}
		var format uint64
		d.MaybeScanArgs(t, "format", &format)
		self.Format = uint32(format)
		d.MaybeScanArgs(t, "host", &self.Host)
		d.MaybeScanArgs(t, "rack", &self.Rack)
		d.MaybeScanArgs(t, "memory", &self.MemoryBytes)
		s.trackers[who] = &tracker{self: self, held: map[model.AttemptID]model.Amount{}}
	}
	return s.trackers[who]
}

func (tr *tracker) heartbeat(t *testing.T, d *datadriven.TestData) *model.Heartbeat {
	if restarts := uint64(0); d.MaybeScanArgs(t, "restarts", &restarts) {
		tr.self = proto.CloneOf(tr.self)
		tr.self.Restarts = uint32(restarts)
		d.MaybeScanArgs(t, "host", &tr.self.Host)
	}
	hb := &model.Heartbeat{Tracker: tr.self, Ack: tr.ack, Stopping: d.HasArg("stopping"), Goodbye: d.HasArg("goodbye")}
	d.MaybeScanArgs(t, "replaces", &hb.Replaces)
	d.MaybeScanArgs(t, "ack", &hb.Ack)
	for _, arg := range d.CmdArgs {
		outcome, reports := model.Result_Outcome_value[strings.ToUpper(arg.Key)]
		if !reports && arg.Key != "forgets" && arg.Key != "invents" {
			continue
		}
		for _, text := range arg.Vals {
			id := parseAttempt(t, text)
			if delete(tr.held, id); arg.Key == "invents" {
				tr.held[id] = model.OneSlot
			} else if reports {
				result := &model.Result{Outcome: model.Result_Outcome(outcome), Stdout: []byte(text), StdoutSize: uint64(len(text))}
				if result.Outcome == model.Result_LOST {
					result.Cause = "its runner died"
				}
				if took := list(d, "took"); took != nil {
					result.DurationUs = parseDuration(t, took[0]).Microseconds()
				}
				if cpu := list(d, "cpu"); cpu != nil {
					result.CpuUs = parseDuration(t, cpu[0]).Microseconds()
				}
				result.SharedFileChanged = d.HasArg("shared-file-changed")
				addMapReduceNews(t, d, text, result)
				hb.Reports = append(hb.Reports, &model.Report{Attempt: id.Ref(), Result: result})
			}
		}
	}
	for _, text := range list(d, "copying") {
		id := parseAttempt(t, text)
		tr.held[id], hb.Copying = model.Amount{}, append(hb.Copying, id.Ref())
	}
	for _, id := range slices.SortedFunc(maps.Keys(tr.held), model.AttemptID.Compare) {
		hb.Held, hb.Used = append(hb.Held, id.Ref()), hb.Used.Amount().Plus(tr.held[id]).Message()
	}
	return hb
}

func (tr *tracker) obey(orders *model.Orders) {
	if orders.GetVerdict() == model.Orders_REINIT || orders.GetVerdict() == model.Orders_EXCLUDED {
		tr.ack = 0
	}
	if orders.GetVerdict() == model.Orders_EXCLUDED || orders.GetVerdict() == model.Orders_REINIT && tr.self.Format < 2 {
		clear(tr.held)
	}
	if reply := orders.GetReply(); reply != nil {
		tr.ack = reply.Id
		for _, ref := range reply.Kill {
			delete(tr.held, ref.ID())
		}
		for _, a := range orders.Assignments {
			tr.held[a.Attempt.ID()] = a.Need()
		}
	}
}

// admit commits a command, unless the leader would refuse it.
func (s *story) admit(command *model.Command) {
	plan := s.plan()
	if err := plan.Admit(command); err != nil {
		s.say("refused: %v", err)
		return
	}
	s.narrate(s.commit(plan.Entry()))
}

func (s *story) narrate(results []fsm.Result) {
	for _, result := range results {
		if result.Err != nil {
			s.say("refused: %v", result.Err)
		}
		for _, e := range result.Events {
			s.say("%s", describeEvent(e))
		}
	}
}

func (s *story) show(id model.JobID) {
	view := s.View()
	job, _ := view.Job(id)
	s.say("j%d is %s", id.Number(), lower(job.State))
	s.showMapReduce(job)
	for index := range job.Counts.Total() {
		task := view.Task(job, index)
		line := fmt.Sprintf("  task %d is %s", index+1, lower(task.State))
		for _, unmet := range job.SkippedFor(task) {
			line += fmt.Sprintf(", skipped for j%d", model.JobID(unmet).Number())
		}
		for _, a := range task.Attempts {
			line += fmt.Sprintf("; %d on %s", a.Number, a.Tracker)
			if a.Result != nil {
				line += " " + lower(a.Result.Outcome)
			}
		}
		s.say("%s", line)
	}
}
