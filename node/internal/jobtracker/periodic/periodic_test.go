package periodic

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestRests(t *testing.T) {
	const never = time.Hour
	for name, c := range map[string]struct{ delay, news, want time.Duration }{
		"none":             {0, 0, 0},
		"plain":            {time.Second, 0, time.Second},
		"news comes early": {time.Second, time.Millisecond, time.Second},
		"news comes late":  {time.Millisecond, time.Second, time.Second},
		"no news":          {time.Millisecond, never, Idle},
		"longer than idle": {2 * Idle, never, 2 * Idle},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				delay := Delay{For: c.delay}
				if c.news > 0 {
					news := make(chan struct{})
					delay.Until = news
					defer time.AfterFunc(c.news, func() { close(news) }).Stop()
				}
				ctx, stop := context.WithCancel(t.Context())
				defer stop()
				var steps []time.Time
				Repeat(ctx, func() Delay {
					if steps = append(steps, time.Now()); len(steps) == 2 {
						stop()
					}
					return delay
				})
				if got := steps[1].Sub(steps[0]); got != c.want {
					t.Errorf("rested for %s, want %s", got, c.want)
				}
			})
		})
	}
}
