package clock

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestHowLongALimitLasts(t *testing.T) {
	// pause makes the last tick look as old as it does after SIGSTOP and SIGCONT.
	pause := func(c *Clock) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.last = c.last.Add(-40 * time.Second)
	}
	type limit func(*Clock, context.Context, time.Duration) (context.Context, context.CancelFunc)
	for name, tt := range map[string]struct {
		limit  limit
		during func(*Clock)
		want   time.Duration
		pauses int
	}{
		"a budget on an idle machine":   {(*Clock).Budget, func(*Clock) {}, 10 * time.Second, 0},
		"a budget on a busy machine":    {(*Clock).Budget, func(c *Clock) { c.setLoad(2) }, 20 * time.Second, 0},
		"a budget on a swamped machine": {(*Clock).Budget, func(c *Clock) { c.setLoad(100) }, 80 * time.Second, 0},
		"an excused budget":             {(*Clock).Budget, func(c *Clock) { c.Excuse(4 * time.Second) }, 14 * time.Second, 0},
		"a budget excused without end":  {(*Clock).Budget, func(c *Clock) { c.Excuse(time.Hour) }, 80 * time.Second, 0},
		"a paused budget":               {(*Clock).Budget, pause, 10 * time.Second, 1},
		"a timeout on a busy machine":   {(*Clock).Timeout, func(c *Clock) { c.setLoad(4) }, 10 * time.Second, 0},
		"a paused timeout":              {(*Clock).Timeout, pause, 10 * time.Second, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var c Clock
				began := time.Now()
				ctx, cancel := tt.limit(&c, t.Context(), 10*time.Second)
				defer cancel()
				tt.during(&c)
				<-ctx.Done()
				if got := time.Since(began); (got-tt.want).Abs() > 2*tick || c.Pauses() != tt.pauses {
					t.Errorf("it lasted %s with %d pauses, want %s with %d", got, c.Pauses(), tt.want, tt.pauses)
				}
			})
		})
	}
}

func TestStarvedIsTheTimeThatABudgetDidNotCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c Clock
		c.setLoad(4)
		ctx, cancel := c.Timeout(t.Context(), 8*time.Second)
		defer cancel()
		<-ctx.Done()
		if got := c.Starved(); got != 6*time.Second {
			t.Errorf("got %s, want 6s", got)
		}
	})
}
