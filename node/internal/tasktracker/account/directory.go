package account

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/drover/drover/fsm/model"
)

const (
	// cacheLife is how soon a change to an account, such as a new group, reaches new attempts.
	cacheLife = 30 * time.Second
	// faultLife is how long an unusable account is reported and rechecked. If its user still has
	// work after that, the leader sends one attempt, and the fault is found again.
	faultLife = 10 * time.Minute
)

// A Directory resolves Drover users' accounts on one tracker, and remembers the answers. It is
// safe for concurrent use.
type Directory struct {
	// MakeHome returns the home of a private uid, and creates it if need be.
	MakeHome func(uid uint32) (string, error)

	lookups singleflight.Group

	mu      sync.Mutex
	entries map[string]entry // by the key of model.Account
}

// An entry holds either an account or a fault.
type entry struct {
	of      *model.Account
	account *Account
	fault   error
	asked   time.Time // when an attempt last needed it looked up
}

// Get returns the identity of a user's tasks, or why this machine has none. It returns the same
// pointer for as long as the identity stays the same.
func (d *Directory) Get(ctx context.Context, of *model.Account) (*Account, error) {
	d.mu.Lock()
	e := d.entries[of.Key()]
	d.mu.Unlock()
	if time.Since(e.asked) > cacheLife {
		e = d.refresh(ctx, of, time.Now())
	}
	return e.account, e.fault
}

// refresh looks an account up, and stores the result. Calls for the same one share a lookup.
func (d *Directory) refresh(ctx context.Context, of *model.Account, asked time.Time) entry {
	result, _, _ := d.lookups.Do(of.Key(), func() (any, error) {
		a, err := Resolve(ctx, of)
		if err == nil && a.Private {
			a.Home, err = d.MakeHome(a.UID())
		}
		return d.store(entry{of, a, err, asked}), nil
	})
	return result.(entry)
}

func (d *Directory) store(e entry) entry {
	d.mu.Lock()
	defer d.mu.Unlock()
	key := e.of.Key()
	if old := d.entries[key].account; old != nil && (errors.Is(e.fault, ErrLookupFailed) || e.fault == nil && reflect.DeepEqual(old, e.account)) {
		e.account, e.fault = old, nil
	} else if e.fault != nil {
		e.account = nil
	}
	if d.entries == nil {
		d.entries = map[string]entry{}
	}
	d.entries[key] = e
	return e
}

// Faults returns the accounts that attempts have lately found unusable, the latest first.
func (d *Directory) Faults() (faults []*model.AccountFault) {
	for _, e := range d.faulty() {
		faults = append(faults, &model.AccountFault{Key: e.of.Key(), Reason: strings.ToValidUTF8(fmt.Sprintf("%.300s", e.fault), "?")})
	}
	return faults
}

// Recheck looks up again each account that Faults lists.
func (d *Directory) Recheck(ctx context.Context) {
	for _, e := range d.faulty() {
		d.refresh(ctx, e.of, e.asked)
	}
}

func (d *Directory) faulty() []entry {
	d.mu.Lock()
	defer d.mu.Unlock()
	all := slices.DeleteFunc(slices.Collect(maps.Values(d.entries)), func(e entry) bool { return e.fault == nil || time.Since(e.asked) > faultLife })
	slices.SortFunc(all, func(a, b entry) int { return b.asked.Compare(a.asked) })
	return all[:min(len(all), model.MaxAccountFaults)]
}
