package heal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/journal"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// undo takes back each temporary change that may be in place, and moves the plan back to the first of them.
// Neither an interrupt nor a full disk keeps it from that.
func (h *Healer) undo(ctx context.Context, p *journal.Progress) (err error) {
	ctx, rewound := context.WithoutCancel(ctx), p.Step
	// Without this mark, the next heal would take a half-done undo for somebody else's revert.
	p.Undoing = true
	_ = h.Store.Note(ctx, "undoing")
	// Kubernetes' objects come last in a plan, and must not wait for a host that hangs.
	for i, step := range slices.Backward(p.Plan.Steps) {
		begun := slices.IndexFunc(p.Plan.Steps[:p.Step+1], func(s plan.Step) bool { return s.Name == step.Undoes })
		if begun < 0 || i < p.Step {
			continue
		}
		failure := h.insist(ctx, step)
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %v", step.Name, failure))
		} else if i > p.Step {
			rewound = min(rewound, begun)
		}
	}
	if err == nil {
		p.Step, p.Undoing = rewound, false
	}
	return err
}

// insist tries a step again for a while, since whatever stopped the plan may still be there.
func (h *Healer) insist(ctx context.Context, step plan.Step) error {
	ctx, cancel := context.WithTimeout(ctx, min(h.Patience, 2*time.Minute))
	defer cancel()
	save := func(name string, content io.WriterTo) error {
		_ = h.Store.Save(name, content)
		return nil
	}
	return access.Wait(ctx, func(ctx context.Context) error {
		return client.IgnoreNotFound(h.take(ctx, step, save, func(context.Context) error { return nil }))
	})
}
