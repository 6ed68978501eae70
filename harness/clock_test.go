package harness

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestABudgetGrowsByTheTimeThatTheMachineLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c clock
		c.lost.Add(int64(time.Hour)) // Time lost before the budget began is not added to it.
		began := time.Now()
		ctx, cancel := c.allow(t.Context(), 10*time.Second)
		defer cancel()
		c.lost.Add(int64(4 * time.Second))
		<-ctx.Done()
		if got := time.Since(began); got != 14*time.Second {
			t.Errorf("the budget lasted %s, want 14s", got)
		}
	})
}

func TestStretchIsBounded(t *testing.T) {
	for read, want := range map[time.Duration]time.Duration{time.Millisecond: 1, 15 * time.Millisecond: 3, time.Minute: maxStretch} {
		if got := stretch(read, briskRead); got != want {
			t.Errorf("stretch(%s) = %d, want %d", read, got, want)
		}
	}
}

func TestABudgetEndsHoweverMuchTimeIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c clock
		began := time.Now()
		ctx, cancel := c.allow(t.Context(), time.Second)
		defer cancel()
		c.lost.Add(int64(time.Hour))
		<-ctx.Done()
		if got := time.Since(began); got != maxStretch*time.Second {
			t.Errorf("the budget lasted %s", got)
		}
	})
}
