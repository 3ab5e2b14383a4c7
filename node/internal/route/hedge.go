package route

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/cluster/pkg/wait"
	"github.com/drover/drover/node/api"
)

// detourAfter is how often we ask the others who leads before we send the call through them. If they keep
// naming a leader that does not answer us, then only we are cut off from it.
const detourAfter = 4

// hedge tries the router's target. If that stays silent for hedgeAfter, it asks the other jobtrackers who
// leads, and tries that one too. It returns the first final answer, or the last failure.
//
// The first try is never given up, so a call that is merely slow still succeeds.
func hedge[T any](ctx context.Context, r *Router, hedgeAfter time.Duration, failures *failureLog, call func(context.Context, *connect.Client) (T, error)) answer[T] {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	answers, trying := make(chan answer[T]), map[string]bool{}
	try := func(addr string, after time.Duration) {
		if trying[addr] {
			return
		}
		trying[addr] = true
		go func() {
			if wait.For(ctx, after) {
				send(ctx, answers, callAt(ctx, r, addr, call))
			}
		}()
	}

	first, addrs, suggested := r.current()
	try(first, 0)
	delay, jitter := r.drawJitter()
	// Nobody asks in the first quarter of the jitter, so that a brief pause of the leader costs no new connections.
	earliestAsk := hedgeAfter + jitter/4
	askTimer := time.NewTimer(earliestAsk + delay/4*3)
	defer askTimer.Stop()
	search := leaderSearch{router: r, oneAtATime: largeCluster(jitter), asking: map[string]bool{}, hints: make(chan leaderHint)}
	for {
		select {
		case a := <-answers:
			delete(trying, a.addr)
			if isFinal(a.err) || ctx.Err() != nil {
				return a
			}
			failures.add(a.addr, a.err)
			if len(trying) == 0 {
				return a
			}
		case <-askTimer.C:
			search.startRound(ctx, slices.DeleteFunc(slices.Clone(addrs), func(addr string) bool { return trying[addr] }))
			askTimer.Reset(Quick + jitter)
		case hint := <-search.hints:
			search.received(ctx, hint)
			if hint.leader != "" {
				try(hint.leader, 0)
			}
			// Send the call through the follower that answered. With a long jitter do so at once, since
			// the jitter has used up the time for asking again.
			if hint.answered && (search.rounds > detourAfter || jitter > Quick) {
				try(hint.from, 0)
			}
		case <-suggested:
			var target string
			target, addrs, suggested = r.current()
			try(target, delay)
			if largeCluster(jitter) { // gossip has said who leads, so give that one its time before we ask
				askTimer.Reset(delay + earliestAsk)
			}
		case <-ctx.Done():
			return answer[T]{addr: first, err: ctx.Err()}
		}
	}
}

// A leaderSearch asks jobtrackers who leads, in rounds.
type leaderSearch struct {
	router *Router
	// oneAtATime limits a round to one jobtracker, picked at random, unless that one fails to answer.
	// Each question costs a TLS handshake, and thousands of callers may be asking.
	oneAtATime bool
	hints      chan leaderHint

	rounds  int
	asking  map[string]bool // those that have a question open
	unasked []string        // those left in this round
}

// A leaderHint is one jobtracker's answer to the question of who leads.
type leaderHint struct {
	from, leader string
	answered     bool
}

// startRound asks the jobtrackers at addrs, a slice that it takes over. It skips any that has a question
// open: a further one would open a new connection to a jobtracker that may be overloaded.
func (s *leaderSearch) startRound(ctx context.Context, addrs []string) {
	s.rounds++
	rand.Shuffle(len(addrs), func(i, j int) { addrs[i], addrs[j] = addrs[j], addrs[i] })
	s.unasked = slices.DeleteFunc(addrs, func(addr string) bool { return s.asking[addr] })
	s.askNext(ctx)
}

// received must be called with each value from s.hints.
func (s *leaderSearch) received(ctx context.Context, hint leaderHint) {
	delete(s.asking, hint.from)
	if !hint.answered {
		s.askNext(ctx)
	}
}

func (s *leaderSearch) askNext(ctx context.Context) {
	for len(s.unasked) > 0 {
		addr := s.unasked[0]
		s.unasked, s.asking[addr] = s.unasked[1:], true
		go func() {
			res, err := api.NewClusterClient(Dial(s.router.http, addr)).Leader(ctx, &api.LeaderRequest{})
			send(ctx, s.hints, leaderHint{from: addr, leader: res.GetAddress(), answered: err == nil})
		}()
		if s.oneAtATime {
			return
		}
	}
}

func send[T any](ctx context.Context, to chan<- T, value T) {
	select {
	case to <- value:
	case <-ctx.Done():
	}
}
