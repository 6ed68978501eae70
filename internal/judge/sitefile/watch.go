package sitefile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

const (
	// patience is how long a set-up may wait for nothing but what is stuck. It outlasts a container's longest back-off.
	patience = 5 * time.Second
	// lookEvery is the time between two looks at what a set-up waits for. Most steps end before the first.
	lookEvery = time.Second
	// lookLimit bounds the last look, which is taken after the set-up's own time has run out.
	lookLimit = 5 * time.Second
)

// blockedError is a failure, with what stood in the way.
type blockedError struct {
	// cause is nil if the work was only cut short.
	cause     error
	obstacles []obstacle
}

func (e blockedError) Unwrap() error { return e.cause }

func (e blockedError) Error() string {
	const few = 3
	var parts []string
	for _, o := range e.obstacles[:min(len(e.obstacles), few)] {
		parts = append(parts, o.object+" "+o.why)
	}
	if more := len(e.obstacles) - few; more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", more))
	}
	if e.cause != nil {
		parts = append(parts, e.cause.Error())
	}
	return strings.Join(parts, "; ")
}

// watch does some work, and gives up on it once look has found nothing but the same stuck objects for a while.
// Real nodes get all their time, since an add-on may well crash there until another is up.
func (u *setUp) watch(ctx context.Context, work func(context.Context) error, look func(context.Context) []obstacle) error {
	working, giveUp := context.WithCancel(ctx)
	defer giveUp()
	var cutShort bool
	done := make(chan error, 1)
	go func() {
		defer giveUp()
		err := work(working)
		cutShort = working.Err() != nil
		done <- err
	}()
	simulated := u.Paced(patience) == patience
	var seen []obstacle
	var stuck string
	disarm := func() {}
	for poll.Pause(working, lookEvery) {
		found := look(working)
		if working.Err() != nil {
			break
		}
		seen = found
		poll.Because(ctx, blockedError{obstacles: seen}.Error())
		if now := allStuck(seen); now != stuck && simulated {
			disarm()
			stuck, disarm = now, func() {}
			if now != "" {
				disarm = u.after(working, patience, giveUp)
			}
		}
	}
	disarm()
	failure := <-done
	if failure == nil || isTooEarly(failure) {
		return failure
	}
	if len(seen) == 0 || !cutShort {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lookLimit)
		defer cancel()
		seen = look(last)
	}
	switch {
	case len(seen) > 0 && cutShort:
		return blockedError{obstacles: seen}
	case len(seen) > 0:
		return blockedError{failure, seen}
	case errors.Is(failure, context.Canceled):
		return fmt.Errorf("it did not end, although no pod was waiting: %w", failure)
	}
	return failure
}

// after calls f once a budget has run out, unless disarm is called first.
func (u *setUp) after(ctx context.Context, d time.Duration, f func()) (disarm func()) {
	budget, cancel := u.Budget(ctx, d)
	stop := context.AfterFunc(budget, f)
	return func() {
		stop()
		cancel()
	}
}

// allStuck names the obstacles if none of them can be expected to clear, and is otherwise empty.
func allStuck(obstacles []obstacle) (names string) {
	for _, o := range obstacles {
		if !o.stuck {
			return ""
		}
		names += o.object + "\n"
	}
	return names
}

// awaitAnswers waits until each of the site's webhooks and APIServices answers.
func (u *setUp) awaitAnswers(ctx context.Context, completeness wire.Completeness) error {
	ctx, end := poll.Begin(ctx, "the site's webhooks and APIServices")
	defer end()
	ctx, cancel := u.Budget(ctx, u.Paced(rolloutLimit))
	defer cancel()
	var latest atomic.Pointer[[]wire.Silence]
	latest.Store(new([]wire.Silence))
	check := func(ctx context.Context) error {
		silences, err := u.CheckSite(ctx, completeness)
		if err != nil {
			return err
		}
		latest.Store(&silences)
		if len(silences) > 0 {
			return fmt.Errorf("%s does not answer: %s", silences[0].Object, silences[0].Why)
		}
		return nil
	}
	return u.watch(ctx, func(ctx context.Context) error { return poll.Until(ctx, check) }, func(ctx context.Context) (found []obstacle) {
		for _, silence := range *latest.Load() {
			found = append(found, obstacle{object: silence.Object, why: "does not answer: " + silence.Why, stuck: true})
			if len(silence.Selector) == 0 {
				continue
			}
			for _, o := range u.obstacles(ctx, selectedBy(silence.Selector), client.InNamespace(silence.Namespace)) {
				if !slices.Contains(found, o) {
					found = append(found, o)
				}
			}
		}
		return found
	})
}
