package heal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/journal"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/survey"
)

// setback is a remedy that was reverted, or that did not work or last. Trying it again would only loop.
type setback string

func (s setback) Error() string { return string(s) }

// carry takes a plan from its last begun step to its end. If it cannot, it undoes what was temporary.
func (h *Healer) carry(ctx context.Context, p *journal.Progress) error {
	err := h.advance(ctx, p)
	if err == nil {
		err = h.hold(ctx, p)
	}
	if h.Store.Open == nil {
		return err // Nothing was begun.
	}
	interrupted := ctx.Err() != nil || errors.Is(err, errDeclined)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	ctx = context.WithoutCancel(ctx)
	if err != nil {
		if undoErr := h.undo(ctx, p); undoErr != nil {
			return fmt.Errorf("%w\nand a temporary change is still in place; heal again to finish, or put it right and give --abandon: %w", err, undoErr)
		}
	}
	_, changed := errors.AsType[action.Changed](err)
	why, lost := errors.AsType[setback](err)
	switch {
	case err == nil:
		fmt.Fprintln(h.Out, "verified:", text.Line(string(p.Plan.Findings[0].Cause)), "is repaired")
		return h.close(ctx, p, true, "verified")
	case lost:
		return cmp.Or(h.close(ctx, p, true, "escalated: "+string(why)), h.handOver(string(why), p.Plan), errEscalated)
	case !interrupted && (changed || p.Failed):
		return errors.Join(err, h.close(ctx, p, false, "abandoned: "+err.Error()))
	}
	// The evidence may be gone by now, so the next heal has to work from this plan.
	p.Failed = p.Failed || !interrupted
	return errors.Join(fmt.Errorf("%w\nnothing temporary is left in place; heal again to finish", err), h.Store.Note(ctx, "stopped: "+err.Error()))
}

// handOver escalates plans that heal will not carry on with.
func (h *Healer) handOver(why string, plans ...plan.Diagnosis) (err error) {
	for _, d := range plans {
		d = d.HandOver(h.Systems, h.Systems.Redact(why))
		survey.PrintDiagnosis(h.Out, h.Systems, d, true)
		err = cmp.Or(err, survey.Publish(d))
	}
	return err
}

func (h *Healer) close(ctx context.Context, p *journal.Progress, applied bool, how string) error {
	for _, f := range p.Plan.Findings {
		if applied {
			h.Store.Repairs = append(h.Store.Repairs, journal.Repair{Cause: f.Cause, Subject: f.Subject, At: time.Now().UTC()})
		}
	}
	h.Store.Open, h.Store.Closed = nil, p.Began
	return h.Store.Note(ctx, how)
}

func (h *Healer) advance(ctx context.Context, p *journal.Progress) error {
	for i := p.Step; i < len(p.Plan.Steps); i++ {
		step := p.Plan.Steps[i]
		if h.Stepwise && !h.Ask(ctx, "next: "+text.Line(step.Name)+". Go on?") {
			return errDeclined
		}
		// The journal is written first, so that whatever ends this process, the next one knows what may have been done.
		p.Step, h.Store.Open = i, p
		if err := h.Store.Note(ctx, step.Name); err != nil {
			return fmt.Errorf("the journal cannot be written: %w", err)
		}
		if err := h.reverted(ctx, p, i, false); err != nil {
			return err
		}
		if err := h.take(ctx, step, h.Store.Save, func(ctx context.Context) error { return h.reverted(ctx, p, i+1, false) }); err != nil {
			return fmt.Errorf("%s: %w", step.Name, err)
		}
	}
	return nil
}

// longestAction is above the add-ons errand's own limit.
const longestAction = 25 * time.Minute

// take does one step and waits for its effect, unless watch ends the wait.
func (h *Healer) take(ctx context.Context, step plan.Step, save action.Save, watch func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, longestAction+h.Patience)
	defer cancel()
	fmt.Fprintln(h.Out, "→", text.Line(step.Name))
	err := h.act(ctx, step, save)
	goal, waits := step.Action.Action.(action.Goal)
	if err != nil || !waits {
		return err
	}
	ctx, cancel = context.WithTimeout(ctx, h.Patience)
	defer cancel()
	var stopped error
	if err := access.Wait(ctx, func(ctx context.Context) error {
		unmet := goal.Met(ctx, h.Systems)
		if unmet != nil {
			if stopped = watch(ctx); stopped != nil {
				return nil
			}
		}
		return unmet
	}); err != nil {
		return setback(fmt.Sprintf("heal's remedy did not work within %s: %s: %v", h.Patience, step.Name, err))
	}
	return stopped
}

// act takes a step's action, and tries again for as long as the action says that it is not safe yet.
func (h *Healer) act(ctx context.Context, step plan.Step, save action.Save) error {
	waiting, cancel := context.WithTimeout(ctx, h.Patience)
	defer cancel()
	var outcome error
	err := access.Wait(waiting, func(context.Context) error {
		var needed bool
		needed, outcome = step.Action.Needed(ctx, h.Systems)
		if outcome == nil && needed {
			outcome = step.Action.Do(ctx, h.Systems, save)
		}
		if _, early := errors.AsType[action.NotYet](outcome); early {
			return outcome
		}
		return nil
	})
	if _, needsPerson := errors.AsType[action.NeedsPerson](outcome); needsPerson || err != nil {
		return setback(outcome.Error())
	}
	return outcome
}

// reverted looks at the lasting changes among the steps taken, and once the plan is done at its lasting goals too.
func (h *Healer) reverted(ctx context.Context, p *journal.Progress, taken int, done bool) error {
	for _, step := range p.Plan.Steps[:taken] {
		if !step.Lasts || slices.ContainsFunc(p.Plan.Steps[:p.Step+1], func(s plan.Step) bool { return s.Undoes == step.Name }) {
			continue
		}
		needed, err := step.Action.Needed(ctx, h.Systems)
		if _, changed := errors.AsType[action.Changed](err); changed || needed && err == nil {
			return setback(fmt.Sprintf("heal's step %q was reverted, or did not take; if something such as a GitOps controller manages that object, make the change there", step.Name))
		}
		if goal, ok := step.Action.Action.(action.Goal); ok && done {
			if err := goal.Met(ctx, h.Systems); err != nil && ctx.Err() == nil {
				return setback("heal's remedy did not hold: " + err.Error())
			}
		}
	}
	return nil
}

// hold watches the finished repair for a while.
func (h *Healer) hold(ctx context.Context, p *journal.Progress) error {
	for until := time.Now().Add(h.Hold); poll.Pause(ctx, min(h.Hold/4, 5*time.Second)); {
		if err := h.reverted(ctx, p, len(p.Plan.Steps), true); err != nil || !time.Now().Before(until) {
			return err
		}
	}
	return ctx.Err()
}
