package harness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

// afterHarm is how long the other invariants get once one is broken, when the API server may be dead.
const afterHarm = time.Second

// guard looks for harm, and keeps all that it finds.
type guard struct {
	invariants []Invariant
	platform   *Platform
	limit      time.Duration

	mu sync.Mutex
	// first explains the first harm, and broken names each invariant that has been broken.
	first  string
	broken []string
}

func (g *guard) found() (first string, broken []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.first, slices.Sorted(slices.Values(g.broken))
}

func (g *guard) harmed() bool {
	first, _ := g.found()
	return first != ""
}

// ask puts the question to the chosen invariants at once, so that one that hangs on a dead API server hides no other.
func (g *guard) ask(ctx context.Context, chosen func(Invariant) bool) (harms []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, g.limit)
	defer cancel()
	if g.harmed() {
		time.AfterFunc(afterHarm, cancel)
	}
	errs, harms := make([]error, len(g.invariants)), make([]string, len(g.invariants))
	var all sync.WaitGroup
	for i, invariant := range g.invariants {
		if !chosen(invariant) {
			continue
		}
		all.Go(func() {
			if harms[i], errs[i] = invariant.Harm(ctx, g.platform); harms[i] != "" {
				time.AfterFunc(afterHarm, cancel)
			} else if errs[i] != nil {
				errs[i] = fmt.Errorf("%s: %w", invariant.Name, errs[i])
			}
		})
	}
	all.Wait()
	return harms, errors.Join(errs...)
}

// look keeps the harm that there is now. Its error means that none was found and some may have been missed.
func (g *guard) look(ctx context.Context, atEnd bool) error {
	_, broken := g.found()
	harms, err := g.ask(ctx, func(i Invariant) bool { return (atEnd || !i.AtEnd) && !slices.Contains(broken, i.Name) })
	g.mu.Lock()
	defer g.mu.Unlock()
	for i, harm := range harms {
		if name := g.invariants[i].Name; harm != "" && !slices.Contains(g.broken, name) {
			if g.broken = append(g.broken, name); g.first == "" {
				g.first = expected(name, harm)
			}
		}
	}
	if g.first != "" {
		return nil
	}
	_, recordsErr := g.platform.Records()
	return errors.Join(err, recordsErr)
}

// tidy reports whether the run could end now with nothing left in a state that is allowed only for a while.
func (g *guard) tidy(ctx context.Context) bool {
	harms, err := g.ask(ctx, func(i Invariant) bool { return i.AtEnd })
	return err == nil && !slices.ContainsFunc(harms, func(harm string) bool { return harm != "" })
}

// final is the last look. After a crash or an interrupt the records still speak, but the state that was left does not.
func (g *guard) final(ctx context.Context) error {
	return poll.Within(ctx, g.limit, func(limited context.Context) error { return g.look(limited, ctx.Err() == nil) })
}
