package heal

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/journal"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// setback is a remedy that was reverted, or that did not work or last. Trying it again would only loop.
type setback string

func (s setback) Error() string { return string(s) }

// carry takes a plan from its last begun step to its end. If it cannot, it undoes what was temporary.
func (h *Healer) carry(ctx context.Context, p *journal.Progress) error {
	err := h.advance(ctx, p)
	if err == nil {
		err = h.verify(ctx, p)
	}
	if h.Store.Open != p {
		return err // Nothing was begun.
	}
	interrupted := ctx.Err() != nil || errors.Is(err, errDeclined)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	ctx = context.WithoutCancel(ctx)
	if err == nil {
		return h.succeed(ctx, p)
	}
	if undoErr := h.undo(ctx, p); undoErr != nil {
		const advice = "a temporary change is still in place; heal again to finish, or put it right and give --abandon"
		return fmt.Errorf("%w\nand %s: %w", err, advice, undoErr)
	}
	if interrupted {
		return errors.Join(leftOpen(err), h.Store.Note(ctx, "stopped: "+err.Error()))
	}
	return h.fail(ctx, p, err)
}

func (h *Healer) succeed(ctx context.Context, p *journal.Progress) error {
	outcome := "is repaired"
	if !h.acted {
		outcome = "is gone, and heal changed nothing"
	}
	fmt.Fprintln(h.Out, "verified:", text.Line(string(p.Plan.Cause())), outcome)
	h.verified++
	return h.close(ctx, p, h.acted, "verified")
}

// fail decides what becomes of a plan whose temporary changes have been undone.
func (h *Healer) fail(ctx context.Context, p *journal.Progress, failure error) error {
	why, escalates := errors.AsType[setback](failure)
	_, changed := errors.AsType[action.Changed](failure)
	second, uncovers := errors.AsType[secondCause](failure)
	var err error
	switch {
	case uncovers:
		if err := h.close(ctx, p, h.acted, second.Error()); err != nil {
			return err
		}
		fmt.Fprintln(h.Out, text.Line(second.Error()))
		return h.repair(h.locked, second.found)
	case escalates:
		if err := h.close(ctx, p, h.acted, "escalated: "+string(why)); err != nil {
			return err
		}
		return h.handOver(p.Plan, string(why))
	case errors.Is(failure, ErrUnverified):
		err = h.close(ctx, p, h.acted, failure.Error())
	case changed || p.Failed:
		err = h.close(ctx, p, false, "abandoned: "+failure.Error())
	default:
		// The evidence may be gone by now, so the next heal has to work from this plan.
		p.Failed = true
		err = h.Store.Note(ctx, "stopped: "+failure.Error())
		failure = leftOpen(failure)
	}
	if err != nil {
		return errors.Join(failure, err)
	}
	return planError{failure}
}

func leftOpen(err error) error {
	return fmt.Errorf("%w\nnothing temporary is left in place; heal again to finish", err)
}

// close ends a plan. One that was applied is remembered, so that it is not applied in a loop.
func (h *Healer) close(ctx context.Context, p *journal.Progress, applied bool, how string) error {
	if applied {
		for _, f := range p.Plan.Findings {
			h.Store.Repairs = append(h.Store.Repairs, journal.Repair{Cause: f.Cause, Subject: f.Subject, At: time.Now().UTC()})
		}
	}
	h.Store.End()
	return h.Store.Note(ctx, how)
}

func (h *Healer) advance(ctx context.Context, p *journal.Progress) error {
	for i := p.Step; i < len(p.Plan.Steps); i++ {
		step := p.Plan.Steps[i]
		if h.Stepwise && !h.Ask(ctx, "next: "+text.Line(step.Name)+". Go on?") {
			return errDeclined
		}
		// The journal is written first, so that whatever ends this process, the next one knows what may have been done.
		p.Step = i
		h.Store.Begin(p)
		if err := h.Store.Note(ctx, step.Name); err != nil {
			return fmt.Errorf("the journal cannot be written: %w", err)
		}
		if err := h.reverted(ctx, p, i); err != nil {
			return err
		}
		watch := func(ctx context.Context) error { return h.reverted(ctx, p, i+1) }
		if err := h.take(ctx, step, h.Store.Save, watch); err != nil {
			return fmt.Errorf("%s: %w", step.Name, err)
		}
	}
	return nil
}

// longestAction is above the add-ons errand's own limit.
const longestAction = 25 * time.Minute

// take does one step and waits for its effect, unless watch ends the wait.
func (h *Healer) take(ctx context.Context, step plan.Step, save action.Save, watch func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, longestAction+2*h.Patience)
	defer cancel()
	fmt.Fprintln(h.Out, "→", text.Line(step.Name))
	if err := h.act(ctx, step, save); err != nil {
		return err
	}
	goal, waits := step.Action.Action.(action.Goal)
	if !waits {
		return nil
	}
	wait := access.Wait
	if watched, has := goal.(action.Watched); has {
		wait = func(ctx context.Context, probe func(context.Context) error) error {
			return h.Systems.WaitOn(ctx, watched.Watches(), probe)
		}
	}
	unmet, stopped := h.await(ctx, wait, func(ctx context.Context) error { return goal.Met(ctx, h.Systems) }, watch)
	if unmet != nil {
		return setback(fmt.Sprintf("heal's remedy did not work within %s: %s: %v", h.Patience, step.Name, unmet))
	}
	return stopped
}

// act takes a step's action, and tries again for as long as the action says that it is not safe yet.
func (h *Healer) act(ctx context.Context, step plan.Step, save action.Save) error {
	waiting, cancel := context.WithTimeout(ctx, h.Patience)
	defer cancel()
	var outcome error
	early := access.Wait(waiting, func(context.Context) error {
		var apply action.Apply
		apply, outcome = step.Action.Prepare(ctx, h.Systems)
		if outcome == nil && apply != nil {
			h.acted = true
			outcome = apply(save)
		}
		if _, again := errors.AsType[action.NotYet](outcome); again {
			return outcome
		}
		return nil
	})
	if early != nil {
		return setback(fmt.Sprintf("heal's step %q was not safe within %s: %v", step.Name, h.Patience, early))
	}
	if _, needsPerson := errors.AsType[action.NeedsPerson](outcome); needsPerson {
		return setback(outcome.Error())
	}
	return outcome
}

// await repeats a probe until it passes. unmet is the probe's last error, if the patience ran out.
// stopped is set if waiting became pointless: either the probe said that it needs a person, or watch failed.
func (h *Healer) await(
	ctx context.Context, wait func(context.Context, func(context.Context) error) error, probe, watch func(context.Context) error,
) (unmet, stopped error) {
	ctx, cancel := context.WithTimeout(ctx, h.Patience)
	defer cancel()
	unmet = wait(ctx, func(ctx context.Context) error {
		err := probe(ctx)
		if err == nil {
			return nil
		}
		if hopeless, ok := errors.AsType[action.NeedsPerson](err); ok {
			stopped = setback("heal's remedy cannot work: " + string(hopeless))
			return nil
		}
		stopped = watch(ctx)
		if stopped != nil {
			return nil
		}
		return err
	})
	return unmet, stopped
}
