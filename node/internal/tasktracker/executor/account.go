package executor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/cluster/pkg/wait"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/tasktracker/account"
)

// recheckInterval is how soon a tracker takes a user's tasks once their account has been created.
const recheckInterval = 2 * time.Second

// SharedAccount returns the account that all tasks run as, or nil if each user has their own.
func (e *Executor) SharedAccount() *account.Account { return e.shared }

// sharedAccount returns the account that a configuration gives to all tasks, or nil.
func sharedAccount(config Config) (*account.Account, error) {
	switch {
	case config.PerUser:
		return nil, nil
	case config.RunAs == "":
		return account.Current(), nil
	default:
		return account.Shared(context.Background(), config.RunAs)
	}
}

// accountFor returns who an attempt runs as. If there is nobody, it returns how the attempt ends.
func (e *Executor) accountFor(a *model.Assignment) (*account.Account, *model.Result) {
	if e.shared != nil {
		return e.shared, nil
	} else if a.Account == nil {
		return nil, ended(model.Result_FAILED, "this tracker runs each user's tasks as that user, and the leader is too old to say whose this is; upgrade the jobtrackers")
	}
	user, err := e.accounts.Get(e.ctx, a.Account)
	if err != nil {
		// The heartbeat that hands the attempt back also tells the leader to send no more of them.
		e.publishAccountFaults()
		return nil, ended(model.Result_RETURNED, err.Error())
	}
	return user, nil
}

// accountUsers counts each user's running attempts, by Unix account. The cluster gives an account to one
// user at a time, but may pass it on while attempts that it has killed or given up are still running.
type accountUsers struct {
	mu       sync.Mutex
	attempts map[accountUser]int
}

type accountUser struct{ account, user string }

// claim waits until no other user's attempt runs as an account, unless ctx ends.
func (u *accountUsers) claim(ctx context.Context, a *model.Account) (release func(), ok bool) {
	for release, ok = u.tryClaim(a); !ok && wait.For(ctx, 50*time.Millisecond); {
		release, ok = u.tryClaim(a)
	}
	return release, ok
}

func (u *accountUsers) tryClaim(a *model.Account) (release func(), ok bool) {
	own := accountUser{strings.ToLower(a.GetName()), a.GetUser()}
	if own.account == "" {
		return func() {}, true // a private uid is never passed on
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	for other := range u.attempts {
		if other.account == own.account && other != own {
			return func() {}, false
		}
	}
	u.attempts[own]++
	return func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		if u.attempts[own]--; u.attempts[own] == 0 {
			delete(u.attempts, own)
		}
	}, true
}

// AccountFaults returns the accounts that this machine cannot run tasks as. FaultChanged signals
// a change. The slice stays the same until then, and must not be changed.
func (e *Executor) AccountFaults() []*model.AccountFault {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.accountFaults
}

func (e *Executor) publishAccountFaults() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if faults := e.accounts.Faults(); !slices.EqualFunc(faults, e.accountFaults, func(a, b *model.AccountFault) bool { return proto.Equal(a, b) }) {
		e.accountFaults = faults
		e.signalFaultChanged()
	}
}

// recheckAccounts runs until Close.
func (e *Executor) recheckAccounts() {
	for wait.For(e.ctx, recheckInterval) {
		e.accounts.Recheck(e.ctx)
		e.publishAccountFaults()
	}
}

// makeHome returns the home of a private uid. Like any home it outlasts jobs, so that tools can keep
// their caches there.
func (e *Executor) makeHome(uid uint32) (string, error) {
	name := filepath.Join(homesDir, strconv.FormatUint(uint64(uid), 10))
	if err := e.dir.Mkdir(name, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", fmt.Errorf("cannot make a home for their private uid: %w", err)
	}
	if err := e.dir.Lchown(name, int(uid), int(uid)); err != nil {
		return "", fmt.Errorf("this machine cannot use their private uid %d: %w; in a container, set users.private-uids to uids that it has", uid, err)
	}
	return filepath.Join(e.dir.Name(), name), nil
}

// adviseOnAccess adds what to do to the cause of a failure, if a private uid was denied a file.
func adviseOnAccess(result *model.Result, user *account.Account) *model.Result {
	if user.Private && result.Outcome == model.Result_FAILED && strings.Contains(strings.ToLower(result.Cause), "permission denied") {
		cause, _, _ := strings.Cut(result.Cause, "; ") // the advice that follows is for an account
		advice := fmt.Sprintf("; the tasks of %s have no Unix account, so have an admin run `drover user update %[1]s --account NAME`, "+
			"or use --scratch and fetch the results with `drover job output --to`", user.Name)
		result.Cause = shorten(cause, model.MaxCauseBytes-len(advice)) + advice
	}
	return result
}
