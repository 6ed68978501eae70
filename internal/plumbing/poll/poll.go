// Package poll waits for states that announce no event.
package poll

import (
	"context"
	"errors"
	"time"
)

// The pause between two tries is a share of the time waited so far, within these bounds. A long wait is then cheap, and ends little later.
const (
	shortestPause, longestPause = 40 * time.Millisecond, 250 * time.Millisecond
	pausesPerWait               = 20
)

// Until calls try until it returns nil. If ctx ends first, it returns what try last saw.
func Until(ctx context.Context, try func(context.Context) error) error {
	var last error
	for began := time.Now(); ; {
		err := try(ctx)
		Saw(ctx, err)
		if err == nil {
			return nil
		}
		// A call cut short by the deadline says less than the one before it, unless it was itself a wait.
		if last == nil || !Over(ctx) || GaveUp(err) {
			last = err
		}
		if !Pause(ctx, min(max(time.Since(began)/pausesPerWait, shortestPause), longestPause)) {
			return last
		}
	}
}

// Nested is Until for a wait inside something that is itself tried again.
// Its error satisfies GaveUp if a try had failed by itself before ctx ended.
func Nested(ctx context.Context, try func(context.Context) error) error {
	finished := false
	err := Until(ctx, func(ctx context.Context) error {
		err := try(ctx)
		finished = finished || !Over(ctx) || GaveUp(err)
		return err
	})
	if err != nil && finished {
		return gaveUpError{err}
	}
	return err
}

// GaveUp reports whether err is what a Nested wait last saw, and not merely the sign of a call that was cut short.
func GaveUp(err error) bool {
	_, is := errors.AsType[gaveUpError](err)
	return is
}

type gaveUpError struct{ last error }

func (e gaveUpError) Error() string { return e.last.Error() }
func (e gaveUpError) Unwrap() error { return e.last }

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
