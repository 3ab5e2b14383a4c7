package leader

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

// A rig is a Loop on a fake clock, whose entries go straight to a state machine.
type rig struct {
	*Loop
	t       *testing.T
	machine *fsm.FSM
	now     time.Time
	entries uint64
	gone    map[string]bool // from gossip
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, machine: fsm.New(func(err error) { t.Error(err) }), now: time.Unix(1e9, 0), gone: map[string]bool{}}
	r.elect()
	return r
}

func (r *rig) elect() {
	r.Loop = NewLoop(1, r.machine.View(), r.now, func(t *model.Tracker) bool { return !r.gone[t.Name] })
}

// settle steps and commits until nothing is left to do.
func (r *rig) settle() {
	for plan := r.Step(r.now); plan != nil; plan = r.Step(r.now) {
		r.commit(plan)
	}
}

func (r *rig) commit(plan *fsm.Plan) {
	data, err := r.machine.Encode(plan)
	if err != nil || len(data) > model.MaxEntryBytes {
		r.t.Fatalf("an entry of %d bytes: %v", len(data), err)
	}
	r.entries++
	results := r.machine.Apply(&raft.Log{Index: r.entries, Term: 1, Data: data}).([]fsm.Result)
	r.Committed(r.now, results, r.machine.View())
}

func (r *rig) pass(d time.Duration) {
	for end := r.now.Add(d); r.now.Before(end); r.settle() {
		r.now = r.now.Add(r.Tick())
	}
}

func (r *rig) submit(tasks uint64) { r.submitAs("", tasks) }

func (r *rig) submitAs(user string, tasks uint64) {
	spec := &model.JobSpec{Ranges: []*model.Range{{First: 1, Last: tasks, Step: 1}}}
	submit := &model.SubmitJob{User: user, IdempotencyKey: fmt.Sprint(r.entries, len(r.arrivals)), Spec: spec}
	r.Request(Request{&model.Command{Kind: &model.Command_SubmitJob{SubmitJob: submit}}, func(fsm.Result, uint64) {}})
}

// A phone is one tracker's line to the rig.
type phone struct {
	*rig
	self   *model.Tracker
	ack    uint64
	orders *model.Orders // the answer to its last call, once there is one
	hungUp bool
}

func (r *rig) register(name string, slots uint32) *phone {
	p := &phone{rig: r, self: &model.Tracker{Name: name, Incarnation: 1, Slots: slots}}
	p.call(new(model.Heartbeat))
	r.settle()
	return p
}

func (p *phone) call(hb *model.Heartbeat) {
	if reply := p.orders.GetReply(); reply != nil {
		p.ack = reply.Id
	}
	hb.Tracker, hb.Ack = p.self, p.ack
	p.Call(p.now, Call{Heartbeat: hb, Answer: func(o *model.Orders) { p.orders = o }, Abandoned: func() bool { return p.hungUp }})
	p.orders = nil
}

func (p *phone) idle() { p.call(new(model.Heartbeat)) }

// finish reports that all of the last orders' assignments took d.
func (p *phone) finish(d time.Duration) {
	hb := new(model.Heartbeat)
	for _, a := range p.orders.Assignments {
		hb.Reports = append(hb.Reports, &model.Report{Attempt: a.Attempt, Result: &model.Result{Outcome: model.Result_SUCCEEDED, DurationUs: d.Microseconds()}})
	}
	p.call(hb)
}

func TestSpreadGrowsWithTheClusterUpToHalfTheGrace(t *testing.T) {
	r := newRig(t)
	r.set("tracker.grace", "10s")
	for count := 1; count <= 4000; count++ {
		got := time.Duration(r.register(fmt.Sprint("t", count), 1).orders.SpreadUs) * time.Microsecond
		if want, ok := map[int]time.Duration{1: 2 * time.Millisecond, 1000: 2 * time.Second, 4000: 5 * time.Second}[count]; ok && got != want {
			t.Errorf("%d trackers spread over %s, want %s", count, got, want)
		}
	}
}

func TestTheDefaultGraceGrowsWithTheCluster(t *testing.T) {
	r := newRig(t)
	for count := 1; count <= 6001; count++ {
		r.register(fmt.Sprint("t", count), 1)
		want, ok := map[int]time.Duration{3000: 10 * time.Second, 3001: 20 * time.Second, 6001: 30 * time.Second}[count]
		if got := r.view.Settings().TrackerGrace; ok && got != want {
			t.Errorf("with %d trackers it is %s, want %s", count, got, want)
		}
	}
}

func TestAClusterThatMayAwaitARestoreHasNoOutputDeleted(t *testing.T) {
	r := newRig(t)
	if orders := r.register("t1", 1).orders; orders.RetainOutputMs != 0 || orders.MaxOutputBytes != 0 {
		t.Errorf("an empty cluster gave the orders %v", orders)
	}
	r.submit(1)
	if orders := r.register("t2", 1).orders; orders.RetainOutputMs == 0 || orders.MaxOutputBytes == 0 {
		t.Errorf("a cluster with a job gave the orders %v", orders)
	}
}

func TestNewLeaderGivesNobodyUpWhileTrackersAreStillReturning(t *testing.T) {
	r := newRig(t)
	late := r.register("late", 1)
	r.register("dead", 1)
	r.gone["dead"] = true
	r.elect()
	r.pass(8 * time.Second)
	late.idle()
	r.pass(4 * time.Second)
	late.idle() // which is no return
	r.pass(5 * time.Second)
	if r.view.Tracker("dead") == nil {
		t.Error("it was given up within the grace of the last return")
	}
	r.pass(2 * time.Second)
	if r.view.Tracker("dead") != nil {
		t.Error("it has outlasted the grace")
	}
}

func TestStragglerRenewsNoDeadline(t *testing.T) {
	r := newRig(t)
	r.set("tracker.expiry", "1h")
	late := r.register("late", 1)
	r.register("dead", 1)
	r.elect()
	r.pass(reconnectWindow)
	late.idle()
	if silent := r.Trackers()[0].Liveness.Silent; silent != reconnectWindow {
		t.Errorf("the dead one has been silent for %s, want %s", silent, reconnectWindow)
	}
}

func TestTrackerIsNotIdleBetweenItsOrdersAndItsNextHeartbeat(t *testing.T) {
	r := newRig(t)
	p := r.register("t1", 1)
	p.idle()
	r.submit(1)
	r.settle()
	if r.Trackers()[0].Idle {
		t.Error("it counts as idle, though its task may have started")
	}
	p.finish(time.Second)
	r.settle()
	if !r.Trackers()[0].Idle {
		t.Error("it counts as busy, though it has told of its task's end")
	}
}

func TestIdleHeartbeatIsHeldAndWritesNothing(t *testing.T) {
	r := newRig(t)
	p := r.register("t1", 1)
	p.idle()
	if r.pass(3 * time.Second); p.orders != nil {
		t.Errorf("answered early: %v", p.orders)
	}
	if r.pass(r.view.Settings().TrackerGrace/3 - 3*time.Second); p.orders == nil || r.entries != 1 {
		t.Errorf("after a third of the grace: %v, and %d entries", p.orders, r.entries)
	}
}

func TestOneEntryServesABatchAndAnswersFollowItsCommit(t *testing.T) {
	r := newRig(t)
	var phones []*phone
	for i := range 50 {
		phones = append(phones, r.register(fmt.Sprint("t", i), 2))
		phones[i].idle()
	}
	r.submit(200)
	r.settle()

	for _, p := range phones {
		p.finish(time.Second)
	}
	plan := r.Step(r.now)
	if phones[0].orders != nil {
		t.Fatal("answered before the commit")
	}
	r.commit(plan)
	for _, p := range phones {
		if len(p.orders.GetReply().GetSettled()) != 2 || len(p.orders.GetAssignments()) != 2 {
			t.Fatalf("%s got %v", p.self.Name, p.orders)
		}
	}
}

func TestWorkGoesToThoseWhoCanTakeIt(t *testing.T) {
	r := newRig(t)
	small, large := r.register("small", 1), r.register("large", 4)
	sick, stopping, dead := r.register("sick", 9), r.register("stopping", 9), r.register("dead", 9)
	small.idle()
	large.idle()
	sick.call(&model.Heartbeat{Fault: "disk full"})
	stopping.call(&model.Heartbeat{Stopping: true})
	dead.idle()
	r.settle()
	dead.hungUp = true

	r.submit(3)
	r.settle()
	if s, l := len(small.orders.GetAssignments()), len(large.orders.GetAssignments()); s != 1 || l != 2 {
		t.Errorf("small got %d tasks and large %d, want 1 and 2", s, l)
	}
}

func TestALateHeartbeatGivesNoEndedAttemptBackToItsUser(t *testing.T) {
	r := newRig(t)
	one, two := r.register("one", 2), r.register("two", 2)
	one.idle()
	two.idle()
	r.submitAs("ann", 9)
	r.settle()
	r.submitAs("bob", 9)
	r.settle()
	ended := func(p *phone) (refs []*model.AttemptRef) {
		for _, a := range p.orders.Assignments {
			refs = append(refs, a.Attempt)
		}
		return refs
	}
	onOne, onTwo := ended(one), ended(two)

	// Both of Ann's attempts there end, and Bob gets their slots. Then comes the heartbeat from between the two ends.
	one.call(&model.Heartbeat{Held: onOne, Copying: onOne})
	r.settle()
	late := &model.Heartbeat{Tracker: one.self, Ack: one.ack, Held: onOne, Copying: onOne[:1], Used: model.OneSlot.Message()}
	r.Call(r.now, Call{Heartbeat: late, Answer: func(*model.Orders) {}, Abandoned: func() bool { return true }})
	r.settle()

	two.call(&model.Heartbeat{Held: onTwo, Copying: onTwo})
	r.settle()
	if got := ended(two); len(got) != 2 || got[0].Job != onTwo[0].Job || got[1].Job != onTwo[0].Job {
		t.Errorf("Ann holds no slot and Bob two, and the other two go to %v", got)
	}
}

func TestNoTaskIsQueuedWhileAnotherUserWaitsForASlot(t *testing.T) {
	r := newRig(t)
	bobs := r.register("bobs", 2)
	bobs.idle()
	r.submitAs("bob", 9)
	r.settle()
	r.submitAs("ann", 99)
	anns := r.register("anns", 1)
	anns.idle()
	r.settle()
	for range 20 {
		anns.finish(time.Millisecond)
		r.settle()
		if got := anns.orders.GetAssignments(); len(got) != 1 {
			t.Fatalf("a tracker of one slot got %d tasks while Bob waits", len(got))
		}
	}
}

func TestManyTrackersAreServedInBatchesAndEachOnce(t *testing.T) {
	const trackers, slots = 4 * fsm.TrackersPerPlan, 8
	for _, each := range []int{1, slots} {
		r := newRig(t)
		var phones []*phone
		for i := range trackers {
			phones = append(phones, r.register(fmt.Sprint("t", i), slots))
			phones[i].idle()
		}
		r.settle()
		r.submit(uint64(each * trackers))
		r.commit(r.Step(r.now))
		var answered int
		for _, p := range phones {
			if p.orders != nil {
				answered++
			}
		}
		if answered != fsm.TrackersPerPlan {
			t.Errorf("one entry answered %d trackers, want %d", answered, fsm.TrackersPerPlan)
		}

		r.settle()
		served := map[int]int{}
		for _, p := range phones {
			served[len(p.orders.GetAssignments())]++
		}
		// A batch ends with the first task of its last tracker.
		if served[each] < trackers-trackers/fsm.TrackersPerPlan {
			t.Errorf("with %d tasks for each, the trackers by how many they got at once are %v", each, served)
		}
	}
}

func TestOnlyShortTasksAreQueued(t *testing.T) {
	for duration, want := range map[time.Duration]int{time.Millisecond: 1 + maxDepth, 20 * time.Millisecond: 8, 60 * time.Millisecond: 1} {
		r := newRig(t)
		p := r.register("t1", 1)
		r.submit(10_000)
		p.idle()
		if r.settle(); len(p.orders.Assignments) != 1 {
			t.Fatalf("a job that has proved nothing got %v", p.orders)
		}
		for range 30 {
			p.finish(duration)
			r.settle()
		}
		if got := len(p.orders.Assignments); got != want {
			t.Errorf("tasks of %s: %d at a time, want %d", duration, got, want)
		}
	}
}

// A deposed leader could not commit, and so cannot make a tracker drop its work.
func TestVerdictWaitsForACommit(t *testing.T) {
	r := newRig(t)
	stranger := &phone{rig: r, self: &model.Tracker{Name: "t1", Incarnation: 1, Slots: 1}, ack: 5}
	stranger.idle()
	plan := r.Step(r.now)
	if plan == nil || stranger.orders != nil {
		t.Fatalf("plan %v, orders %v", plan, stranger.orders)
	}
	if r.commit(plan); stranger.orders.GetVerdict() != model.Orders_REINIT {
		t.Errorf("orders: %v", stranger.orders)
	}
}

func TestHeldHeartbeatOfAReplacedTrackerGetsNoWork(t *testing.T) {
	r := newRig(t)
	old := r.register("t1", 1)
	old.idle()
	r.settle()

	successor := &phone{rig: r, self: &model.Tracker{Name: "t1", Incarnation: 2, Slots: 1}}
	successor.call(&model.Heartbeat{Replaces: 1})
	r.submit(1)
	r.settle()
	if old.orders.GetVerdict() != model.Orders_NAME_TAKEN || successor.orders.GetReply() == nil || r.view.Totals().PendingTasks != 1 {
		t.Errorf("the old got %v, and the new %v", old.orders, successor.orders)
	}
}

func TestDeadlinesStartAfresh(t *testing.T) {
	for name, interrupt := range map[string]func(*rig){
		"under a new leader":       (*rig).elect,
		"after the leader's pause": func(r *rig) { r.now = r.now.Add(time.Hour); r.settle() },
	} {
		r := newRig(t)
		r.register("t1", 1)
		r.gone["t1"] = true
		r.pass(9 * time.Second)
		interrupt(r)
		if r.pass(9 * time.Second); r.view.Tracker("t1") == nil {
			t.Errorf("%s: expired early", name)
		}
		if r.pass(2 * time.Second); r.view.Tracker("t1") != nil {
			t.Errorf("%s: not expired", name)
		}
	}
}

func TestLargeRequestsTakeTurns(t *testing.T) {
	r := newRig(t)
	var done []uint64
	for i := range 5 {
		chunk := &model.Chunk{Data: make([]byte, 200<<10+i)}
		r.Request(Request{&model.Command{Kind: &model.Command_PutChunk{PutChunk: chunk}}, func(_ fsm.Result, index uint64) { done = append(done, index) }})
	}
	if r.settle(); fmt.Sprint(done) != "[1 1 2 2 3]" {
		t.Errorf("committed at %v", done)
	}
}

func (r *rig) set(key, value string) {
	change := &model.ChangeSetting{Key: key, Value: &value}
	r.Request(Request{&model.Command{Kind: &model.Command_ChangeSetting{ChangeSetting: change}}, func(fsm.Result, uint64) {}})
	r.settle()
}

func TestIgnoredLaunchRunsElsewhere(t *testing.T) {
	r := newRig(t)
	r.set("launch.timeout", "2s")
	deaf, small := r.register("deaf", 8), r.register("small", 1)
	deaf.idle()
	r.submit(1)
	r.settle()
	deaf.idle() // and it does not list the attempt
	small.idle()
	if r.pass(3 * time.Second); len(deaf.orders.GetReply().GetKill()) != 1 || len(small.orders.GetAssignments()) != 1 {
		t.Errorf("deaf got %v, and small %v", deaf.orders, small.orders)
	}
}

func TestSettingReachesHeldTrackersAndExpiresNoneForThePast(t *testing.T) {
	r := newRig(t)
	p := r.register("t1", 1)
	p.idle()
	r.pass(3 * time.Second)
	if r.set("tracker.expiry", "1s"); p.orders.GetHoldUs() == 0 || p.orders.HoldUs > time.Second.Microseconds()/3 {
		t.Errorf("orders: %v", p.orders)
	}
	if r.pass(900 * time.Millisecond); r.view.Tracker("t1") == nil {
		t.Error("expired for a silence that the leader had asked for")
	}
	if r.pass(1200 * time.Millisecond); r.view.Tracker("t1") != nil {
		t.Error("not expired")
	}
}

func TestSettingReachesThousandsOfTrackersBitByBit(t *testing.T) {
	r := newRig(t)
	var phones []*phone
	for i := range 3000 {
		phones = append(phones, r.register(fmt.Sprint("t", i), 1))
	}
	for _, p := range phones { // over 3 s, which is nearly the hold
		r.now = r.now.Add(time.Millisecond)
		p.idle()
		r.settle()
	}
	began, expected := r.now.Add(-3*time.Second), r.holdTime()
	r.set("tracker.grace", "30s") // which makes the hold longer than they expect
	for before := 0; before < len(phones); {
		answered := slices.IndexFunc(append(phones, new(phone)), func(p *phone) bool { return p.orders == nil })
		if due := int((r.now.Sub(began) - expected).Milliseconds()); answered-before > 300 || answered < min(due, len(phones)) {
			t.Fatalf("in one tick the answers have gone from %d to %d, and %d are due", before, answered, due)
		}
		before = answered
		r.pass(r.Tick())
	}
}

func TestOnlyHeartbeatsFromOutsideGossipCountAsAFaultOfGossip(t *testing.T) {
	r := newRig(t)
	dead, firewalled := r.register("dead", 1), r.register("firewalled", 1)
	beat := func(phones ...*phone) {
		for range 10 {
			r.pass(2 * time.Second)
			for _, p := range phones {
				p.idle()
			}
		}
	}
	beat(dead, firewalled)
	r.gone["firewalled"] = true
	beat(dead, firewalled)
	r.gone["dead"] = true
	r.pass(3 * time.Second)
	if got := r.Trackers(); got[0].OutOfGossip != 0 || got[1].OutOfGossip != 20*time.Second {
		t.Errorf("out of gossip for %s and %s, want 0s and 20s", got[0].OutOfGossip, got[1].OutOfGossip)
	}
}
