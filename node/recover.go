package node

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/drover/drover/cluster"
	"github.com/drover/drover/fsm"
)

// A Recovery describes the cluster that Recover has made.
type Recovery struct {
	// Name is the surviving jobtracker's.
	Name string
	// Jobs counts those in memory, and UnfinishedJobs those of them that had not ended.
	Jobs, UnfinishedJobs int
	// Index is that of the last log entry that it had.
	Index uint64
}

// Recover makes a cluster of one from the data directory of a stopped jobtracker,
// for when the others are lost for good. Started again, it leads, in safe mode.
// What its log lacks is lost, and the old cluster's other jobtrackers refuse it.
func Recover(dataDir string) (r Recovery, err error) {
	info, err := os.Stat(dataDir)
	if err != nil {
		return r, fmt.Errorf("cannot recover: %w; give --data the directory of a jobtracker that survives", err)
	}
	if owner := info.Sys().(*syscall.Stat_t).Uid; int(owner) != os.Geteuid() {
		return r, fmt.Errorf("%s belongs to another user, who could not use the files that this would write; run it with `sudo -u '#%d'`", dataDir, owner)
	}
	unlock, err := lockDir(dataDir, 0o700)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, unlock()) }()

	machine := fsm.New(func(error) {}) // if it halts, its snapshot fails with the reason
	r.Name, err = cluster.Recover(dataDir, machine, func(name string) {
		r.Index = machine.View().Index()
		machine.Recover(name, rand.Text(), time.Now())
	})
	totals := machine.View().Totals()
	r.Jobs, r.UnfinishedJobs = totals.UnfinishedJobs+totals.FinishedJobs, totals.UnfinishedJobs
	return r, err
}
