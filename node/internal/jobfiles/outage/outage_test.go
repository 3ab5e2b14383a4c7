package outage

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/drover/drover/node/storage"
)

// downFor returns an operation on a store that is unavailable for some time from now.
func downFor(d time.Duration) func() error {
	back := time.Now().Add(d)
	return func() error {
		if time.Now().Before(back) {
			return &storage.UnavailableError{Store: "s3://bucket", Err: errors.New("connection refused")}
		}
		return nil
	}
}

func TestAnOutageIsWaitedOutAndTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var told []string
		var log strings.Builder
		w := &Waiter{Notify: func(what string) { told = append(told, what) }, Log: &log}
		for range 2 { // each outage has its own ten minutes
			if err := w.Do(t.Context(), downFor(9*time.Minute)); err != nil || w.Waiting() {
				t.Fatalf("got %v", err)
			}
		}
		if want := slices.Repeat([]string{"s3://bucket, which is unavailable", ""}, 2); !slices.Equal(told, want) || strings.Count(log.String(), "connection refused") != 2 {
			t.Errorf("told %q, and logged %q", told, &log)
		}
	})
}

func TestAnAttemptGivesUpOnceAfterTenMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, began, op := new(Waiter), time.Now(), downFor(time.Hour)
		for range 2 {
			err := w.Do(t.Context(), op)
			if waited := time.Since(began).Truncate(time.Minute); err == nil || Is(err) || waited != limit || !strings.Contains(err.Error(), "connection refused") {
				t.Fatalf("got %v after %v", err, waited)
			}
		}
	})
}

func TestOtherErrorsAndACancelEndTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, began := new(Waiter), time.Now()
		if err := w.Do(t.Context(), func() error { return fs.ErrPermission }); !errors.Is(err, fs.ErrPermission) || time.Since(began) > 0 {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := w.Do(ctx, downFor(time.Hour)); !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != time.Minute {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}
