// Package poll waits for states that announce no event.
package poll

import (
	"context"
	"time"
)

const interval = 40 * time.Millisecond

// Until calls try until it returns nil. If ctx ends first, it returns what try last saw.
func Until(ctx context.Context, try func(context.Context) error) error {
	var last error
	for {
		err := try(ctx)
		if err == nil {
			return nil
		}
		// A call cut short by the deadline says less than the one before it.
		if last == nil || !Over(ctx) {
			last = err
		}
		if !Pause(ctx, interval) {
			return last
		}
	}
}

// Within is Until with a time limit.
func Within(ctx context.Context, limit time.Duration, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return Until(ctx, try)
}

// Over reports whether ctx has ended or is due to: a dial can notice a deadline before ctx does.
func Over(ctx context.Context) bool {
	deadline, has := ctx.Deadline()
	return ctx.Err() != nil || has && !time.Now().Before(deadline)
}

// Pause waits for d and reports whether ctx is still live.
func Pause(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	}
	return ctx.Err() == nil
}
