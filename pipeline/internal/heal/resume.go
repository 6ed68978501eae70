package heal

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/journal"
	"github.com/relapse-harness/relapse/pipeline/internal/survey"
)

// stale is the age at which a plan's evidence is too old to act on.
const stale = time.Hour

// finishEarlier reads the journal, and finishes, undoes or drops the plans that are open in it.
func (h *Healer) finishEarlier(ctx context.Context) error {
	if err := h.Store.Load(ctx); err != nil {
		return err
	}
	if h.Store.Lost {
		return h.withoutJournal(ctx)
	}
	for _, damage := range h.Store.Damaged {
		h.Store.Warn(fmt.Sprintf("one copy of the journal is damaged, so heal goes by the other: %v", damage))
	}
	for _, open := range h.Store.Unfinished() {
		if err := h.conclude(open.Plan, h.resume(ctx, open)); err != nil {
			return err
		}
	}
	return nil
}

// withoutJournal says what may be half done, and starts a new journal only if the user gives --abandon.
func (h *Healer) withoutJournal(ctx context.Context) error {
	fmt.Fprintln(h.Out, "target:", text.Line(h.Systems.Title()))
	lost := h.Store.DescribeLoss(ctx)
	survey.PrintDiagnosis(h.Out, h.Systems, lost, true)
	if !h.Abandon {
		if err := h.publish(lost); err != nil {
			return err
		}
		return errors.New("no copy of the journal can be read: put right what is listed above, and then give --abandon")
	}
	if err := h.begin(ctx); err != nil {
		return err
	}
	return h.Store.Note(ctx, "a damaged journal was abandoned at the user's word")
}

func (h *Healer) resume(ctx context.Context, open *journal.Progress) error {
	fmt.Fprintln(h.Out, "target:", text.Line(h.Systems.Title()))
	fmt.Fprintf(h.Out, "This plan began at %s, and has got as far as step %d:\n", open.Began.Format(time.RFC3339), open.Step+1)
	// A step's name is only the journal's word for it, while its commands come from the action that would be taken.
	survey.PrintDiagnosis(h.Out, h.Systems, open.Plan, true)
	if err := h.publish(open.Plan); err != nil {
		return err
	}
	if err := h.begin(ctx); err != nil {
		return err
	}
	h.Store.Begin(open)
	if h.Abandon {
		return h.close(ctx, open, false, "abandoned at the user's word")
	}
	old, allowed := time.Since(open.Began) > stale, h.allowed(open.Plan.Steps[open.Step:])
	if old || open.Undoing || !allowed {
		if err := h.undo(ctx, open); err != nil {
			return fmt.Errorf("a temporary change is still in place; put it right and give --abandon: %w", err)
		}
	}
	if old {
		return h.dropOld(ctx, open)
	}
	// Undoing moves a plan back, perhaps to before a disruptive step.
	if !allowed || !h.allowed(open.Plan.Steps[open.Step:]) {
		if err := h.Store.Note(ctx, "undone"); err != nil {
			return err
		}
		return planError{errors.New("its temporary changes are undone; finishing it needs --allow disruptive")}
	}
	h.acted = true // The earlier heal may have.
	return h.carry(h.locked, open)
}

// dropOld holds back no other plan, because the survey that follows finds the cause again if it is still there.
func (h *Healer) dropOld(ctx context.Context, open *journal.Progress) error {
	if err := h.close(ctx, open, false, "too old to finish"); err != nil {
		return err
	}
	err := h.handOver(open.Plan, "heal began this too long ago to finish it, and has undone what was temporary")
	if errors.Is(err, errEscalated) {
		return nil
	}
	return err
}
