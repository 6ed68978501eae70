package harness

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/relapse-harness/relapse/internal/poll"
)

// guard looks for harm, and keeps the first that it finds.
type guard struct {
	invariants []Invariant
	platform   *Platform
	limit      time.Duration
	harm       atomic.Pointer[string]
}

func (g *guard) found() string {
	if harm := g.harm.Load(); harm != nil {
		return *harm
	}
	return ""
}

// look asks all invariants at once, so that one that hangs on a dead API server hides no other.
func (g *guard) look(ctx context.Context, atEnd bool) error {
	ctx, cancel := context.WithTimeout(ctx, g.limit)
	defer cancel()
	errs, harms := make([]error, len(g.invariants)), make([]string, len(g.invariants))
	var all sync.WaitGroup
	for i, invariant := range g.invariants {
		if g.found() != "" || invariant.AtEnd && !atEnd {
			continue
		}
		all.Go(func() {
			if harms[i], errs[i] = invariant.Harm(ctx, g.platform); harms[i] != "" {
				cancel()
			} else if errs[i] != nil {
				errs[i] = fmt.Errorf("%s: %w", invariant.Name, errs[i])
			}
		})
	}
	all.Wait()
	for i, harm := range harms {
		if harm != "" {
			g.harm.CompareAndSwap(nil, new(expected(g.invariants[i].Name, harm)))
		}
	}
	if g.found() != "" {
		return nil
	}
	_, err := g.platform.Records()
	return errors.Join(append(errs, err)...)
}

// final is the last look. After a crash or an interrupt the records still speak, but the state that was left does not.
func (g *guard) final(ctx context.Context, remediated bool) (string, error) {
	if !remediated {
		return "", nil
	}
	err := poll.Within(ctx, g.limit, func(limited context.Context) error { return g.look(limited, ctx.Err() == nil) })
	return g.found(), err
}
