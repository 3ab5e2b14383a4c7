// Loadgen plays many trackers to real jobtrackers, for the benchmarks.
//
// Each is a real Session with a TLS connection of its own, but runs no process: its
// tasks end at once or, with -hold, never end. Without -gossip only the first is in the pool,
// and passes its news of a leader to the rest. Loadgen runs until it is killed, and exits if a tracker is turned away.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/hashicorp/go-hclog"

	"github.com/drover/drover/cluster/gossip"
	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/cluster/transport"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/route"
	"github.com/drover/drover/node/internal/tasktracker/session"
)

// joiningAtOnce keeps the trackers, which share their cores with the cluster, from swamping it as they start.
const joiningAtOnce = 4

// gossipPause does the same for joins to the pool, each of which moves the whole member list.
const gossipPause = 150 * time.Millisecond

func main() {
	join := flag.String("join", "", "the jobtrackers, as `HOST:PORT,...`")
	keyFile := flag.String("key", "", "a tasktracker's key `FILE`")
	trackers := flag.Int("trackers", 1000, "how many trackers to play")
	first := flag.Int("first", 0, "the number in the first one's name")
	slots := flag.Uint("slots", 16, "how many slots each has")
	hold := flag.Bool("hold", false, "let no task end")
	failEvery := flag.Uint64("fail-every", 0, "fail the tasks whose numbers `N` divides")
	inGossip := flag.Bool("gossip", false, "make each a member of gossip, with a port of its own on loopback")
	flag.Parse()

	key, err := identity.Load(*keyFile)
	if err != nil {
		log.Fatal(err)
	}
	seeds := strings.Split(*join, ",")
	routers := make([]*route.Router, *trackers)
	for i := range routers {
		if routers[i], err = route.New(seeds, key); err != nil {
			log.Fatal(err)
		}
	}
	joining := make(chan struct{}, joiningAtOnce)
	for i, router := range routers {
		name := fmt.Sprint("sim", *first+i)
		self := &model.Tracker{Name: name, Incarnation: rand.Uint64(), Host: name, Address: "127.0.0.1:1", Slots: uint32(*slots), Format: model.Format}
		if *inGossip {
			err = joinGossip(self, key, seeds, router)
			time.Sleep(gossipPause)
		} else if i == 0 {
			err = joinGossip(self, key, seeds, routers...)
		}
		if err != nil {
			log.Fatalf("%s: %v", name, err)
		}
		joining <- struct{}{}
		joined := sync.OnceFunc(func() { <-joining })
		go func() {
			log.Fatalf("%s: %v", name, play(self, router, &machine{hold: *hold, failEvery: *failEvery}, joined))
		}()
	}
	select {}
}

// joinGossip gives a tracker a port, and its address. What it hears of leaders goes to the routers.
func joinGossip(self *model.Tracker, key *identity.Key, seeds []string, routers ...*route.Router) error {
	quiet := hclog.NewNullLogger()
	port, err := transport.Listen("127.0.0.1:0", key, quiet)
	if err != nil {
		return err
	}
	self.Address = port.Addr().String()
	tell := func(leader string) {
		for _, router := range routers {
			router.Suggest(leader)
		}
	}
	_, err = gossip.Start(gossip.Config{
		Name: self.Name, Incarnation: self.Incarnation, Address: self.Address, Port: port, Key: key,
		Seeds: func() []string { return seeds }, OnLeader: tell, Log: quiet,
	})
	return err
}

// play is a tracker's driver for a machine on which nothing happens unasked.
func play(self *model.Tracker, router *route.Router, m *machine, answered func()) error {
	session := session.New(self, m)
	for patience := route.Held; ; {
		for len(m.ended) > 0 {
			report := m.ended[0]
			m.ended = m.ended[1:]
			session.Finished(time.Now(), report.Attempt.ID(), report.Result)
		}
		hb, wake := session.Step(time.Now())
		if hb == nil {
			time.Sleep(time.Until(wake))
			continue
		}
		orders, err := route.Call(context.Background(), router, patience, func(ctx context.Context, c *connect.Client) (*model.Orders, error) {
			return api.NewWorkClient(c).Heartbeat(ctx, hb)
		})
		if err != nil {
			return err
		} else if err := session.HandleOrders(time.Now(), orders); err != nil {
			return err
		}
		answered()
		router.SetJitter(time.Duration(orders.SpreadUs) * time.Microsecond)
		patience = time.Duration(orders.HoldUs)*time.Microsecond + time.Second
	}
}

// A machine ends each attempt as it starts, or only when it is killed.
type machine struct {
	hold      bool
	failEvery uint64
	ended     []*model.Report
}

func (m *machine) Start(a *model.Assignment) {
	if m.hold {
		return
	}
	result := &model.Result{Outcome: model.Result_SUCCEEDED, ExitCode: new(int32), StartedMs: time.Now().UnixMilli(), DurationUs: 1}
	if m.failEvery > 0 && a.TaskNumber%m.failEvery == 0 {
		result.Outcome, *result.ExitCode, result.Cause = model.Result_FAILED, 1, "it exited with status 1"
		result.StderrTail = fmt.Appendln(nil, "row", a.TaskNumber, "is bad")
		result.StderrSize = uint64(len(result.StderrTail))
	}
	m.ended = append(m.ended, &model.Report{Attempt: a.Attempt, Result: result})
}

func (m *machine) Instruct(*model.Instruction) {}

func (m *machine) Kill(id model.AttemptID) {
	m.ended = append(m.ended, &model.Report{Attempt: id.Ref(), Result: &model.Result{Outcome: model.Result_KILLED}})
}

func (*machine) AddJob(model.JobID, *model.JobSpec)       {}
func (*machine) RemoveJob(model.JobID, bool)              {}
func (*machine) Progress(model.AttemptID) *model.Progress { return nil }
