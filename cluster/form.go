package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/drover/drover/cluster/identity"
)

var (
	// ErrForeignKey means that most nodes to join have keys from another CA.
	ErrForeignKey = errors.New("the key is from another cluster")
	// ErrAddressTaken means that this node has formed a cluster of its own, at an address where another
	// cluster expects one of its members.
	ErrAddressTaken = errors.New("this address belongs to another cluster")
)

const (
	// How often a node greets the others while it has no leader, and while it has.
	searchInterval  = 100 * time.Millisecond
	settledInterval = 3 * time.Second
	// recently is how long after a greeting its sender counts as being up.
	recently = greetingTimeout + searchInterval
	// forgetAfter is how long we go on greeting a node that never became a member.
	forgetAfter = time.Minute
)

// greetPeers keeps in touch with the other nodes, and forms a cluster with them
// if there is none.
func (n *Node) greetPeers(ctx context.Context) {
	for replayed := n.replayed; ; {
		began, changed := time.Now(), n.LeaderChanged()
		problems, foreign := n.greetAll(ctx)
		if ctx.Err() != nil {
			return
		}
		if n.ID() == "" {
			if len(foreign) > len(n.config.Join)/2 {
				n.config.Fail(fmt.Errorf("%w than the jobtracker at %s; give all jobtrackers the same jobtracker.key", ErrForeignKey, foreign[0]))
				return
			}
			if err := n.form(ctx, n.peers.since(began.Add(-searchInterval))); err != nil {
				problems = append(problems, err.Error())
			}
		}
		if err := n.peers.recordMoves(n.servers()); err != nil {
			problems = append(problems, err.Error())
		}
		n.setProblems(problems)
		n.peers.prune(n.servers(), began.Add(-forgetAfter))

		interval := searchInterval
		if n.Leader().Name != "" {
			interval = settledInterval
		}
		select {
		case <-time.After(interval):
		case <-changed:
		case <-replayed:
			replayed = nil
		case <-ctx.Done():
			return
		}
	}
}

// greetAll greets every address that may have a node. It returns what is wrong
// beyond their being down, and the addresses whose keys are foreign.
func (n *Node) greetAll(ctx context.Context) (problems, foreign []string) {
	addresses := slices.Concat(n.config.Join, n.Addresses())
	for _, p := range n.peers.since(time.Time{}) {
		addresses = append(addresses, p.Address, p.Leader)
	}
	addresses = slices.DeleteFunc(addresses, func(a string) bool { return a == "" || a == n.config.Address })
	slices.Sort(addresses)
	addresses = slices.Compact(addresses)

	errs := make([]error, len(addresses))
	var calls sync.WaitGroup
	for i, address := range addresses {
		calls.Go(func() {
			conn, err := n.call(ctx, address, "")
			if errs[i] = err; err == nil {
				conn.Close()
			}
		})
	}
	calls.Wait()

	for i, err := range errs {
		if errors.Is(err, errRefused) {
			problems = append(problems, err.Error())
		} else if on, expired := identity.ExpiredOn(err); expired {
			problems = append(problems, fmt.Sprintf("the jobtracker.key at %s expired on %s; run `drover init DIR --renew`, and restart it with the new one",
				addresses[i], on.Format(time.DateOnly)))
		} else if identity.IsForeign(err) {
			foreign = append(foreign, addresses[i])
			problems = append(problems, fmt.Sprintf("the jobtracker at %s has a key from another cluster; give all jobtrackers the same jobtracker.key", addresses[i]))
		}
	}
	return problems, foreign
}

// form starts a new cluster with the peers, if enough have met and it is this node's job. It returns what
// stands in the way.
//
// Only the node with the lowest id bootstraps, and only when all agree on who has met. Should two still do
// so, each of the others joins just one of the two clusters.
func (n *Node) form(ctx context.Context, peers []peer) error {
	servers := []raft.Server{{ID: n.id, Address: serverAddress(n.id, n.config.Address)}}
	met, names := []string{string(n.id)}, []string{n.config.Name}
	for _, p := range peers {
		switch name := nameOf(p.ID); {
		case p.Cluster != "":
			return nil // there is a cluster already, and its leader will add us
		case p.Expect != n.config.Expect:
			return fmt.Errorf("jobtracker %s has --expect %d, and this one has %d; give all the same", name, p.Expect, n.config.Expect)
		case slices.Contains(names, name):
			return fmt.Errorf("two jobtrackers are called %s, one of them at %s; give each its own --name", name, p.Address)
		}
		servers = append(servers, raft.Server{ID: p.ID, Address: serverAddress(p.ID, p.Address)})
		met, names = append(met, string(p.ID)), append(names, nameOf(p.ID))
	}
	slices.Sort(met)
	n.mu.Lock()
	n.met = met
	n.mu.Unlock()

	if len(met) < n.config.Expect {
		return fmt.Errorf("the cluster forms when %d jobtrackers have met, and so far there are %d (%s); start the rest, with the same --join",
			n.config.Expect, len(met), strings.Join(names, ", "))
	}
	if met[0] != string(n.id) || slices.ContainsFunc(peers, func(p peer) bool { return !slices.Equal(p.Met, met) }) {
		return nil
	}
	return n.bootstrap(ctx, servers, names)
}

func (n *Node) bootstrap(ctx context.Context, servers []raft.Server, names []string) error {
	_, nonce, _ := strings.Cut(string(n.id), "/")
	if err := n.joinCluster(nonce); err != nil || n.ID() != nonce {
		return err
	}
	if err := await(ctx, n.raft.BootstrapCluster(raft.Configuration{Servers: servers})); err != nil {
		if ctx.Err() == nil {
			n.config.Fail(fmt.Errorf("cannot form a cluster in %s: %w", n.config.Dir, err))
		}
		return nil
	}
	n.mu.Lock()
	n.formedAlone = len(servers) == 1
	n.mu.Unlock()
	n.config.Log.Info("formed a new cluster", "jobtrackers", strings.Join(names, ","))
	n.detector.checkNow()
	return nil
}

// setProblems records what is wrong, and logs what is new.
func (n *Node) setProblems(problems []string) {
	n.mu.Lock()
	before := n.problems
	n.problems = problems
	n.mu.Unlock()
	for _, sentence := range problems {
		if !slices.Contains(before, sentence) {
			n.config.Log.Warn(sentence)
		}
	}
}
