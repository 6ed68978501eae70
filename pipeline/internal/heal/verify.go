package heal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/journal"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/rules"
	"github.com/relapse-harness/relapse/pipeline/internal/survey"
)

// verify runs the plan's rules again until they find its subject well, and then watches it for as long as Hold says.
func (h *Healer) verify(ctx context.Context, p *journal.Progress) error {
	watch := func(ctx context.Context) error { return h.reverted(ctx, p, len(p.Plan.Steps)) }
	unmet, stopped := h.await(ctx, access.Wait, func(ctx context.Context) error { return h.gone(ctx, p.Plan) }, watch)
	switch {
	case errors.Is(unmet, ErrUnverified):
		return unmet
	case unmet != nil:
		if second := h.lookBehind(ctx, p.Plan); second != nil {
			return *second
		}
		return setback(fmt.Sprintf("heal's remedy did not work within %s: %v", h.Patience, unmet))
	case stopped != nil:
		return stopped
	}
	until := time.Now().Add(h.Hold)
	for {
		if err := watch(ctx); err != nil || !time.Now().Before(until) {
			return err
		}
		if !poll.Pause(ctx, min(h.Hold/4, 5*time.Second)) {
			return ctx.Err()
		}
		err := h.gone(ctx, p.Plan)
		// A read that fails says nothing, unless it is the last of the watch.
		unread := errors.Is(err, ErrUnverified)
		if unread && !time.Now().Before(until) {
			return err
		}
		if err != nil && !unread {
			return setback("heal's remedy did not hold: " + err.Error())
		}
	}
}

// gone returns nil if a plan's own rule, and the rules for its system's symptoms, find nothing wrong with its subjects.
// It returns ErrUnverified if they could not look.
func (h *Healer) gone(ctx context.Context, d plan.Diagnosis) error {
	system := rules.Find(d.Cause()).System
	var list []rule.Rule
	for _, r := range rules.All() {
		own := slices.ContainsFunc(d.Findings, func(f format.Finding) bool { return f.Cause == r.Cause })
		if own || r.Symptom && r.System == system {
			list = append(list, r)
		}
	}
	s, before := h.Recheck(ctx, list), slices.Concat(d.Findings, d.Symptoms)
	for _, again := range s.Diagnoses {
		for _, f := range slices.Concat(again.Findings, again.Symptoms) {
			if slices.ContainsFunc(before, func(earlier format.Finding) bool { return earlier.Subject == f.Subject }) {
				return fmt.Errorf("%s %s is still found: %s", f.Cause, f.Subject, f.Evidence)
			}
		}
	}
	return h.unread(d, s)
}

// unread returns ErrUnverified unless the plan's own rules have seen all that they saw when they found the cause, with no read error.
// A rule for a symptom may fail to read what the last survey could not read either, and may be undecided about failures from
// before the repair.
func (h *Healer) unread(d plan.Diagnosis, s survey.Survey) error {
	unverified := func(why string) error { return fmt.Errorf("the plan for %s was %w: %s", d.Cause(), ErrUnverified, why) }
	for _, f := range d.Findings {
		for _, gap := range s.Missed[f.Cause] {
			if !slices.Contains(d.Unseen, gap.Reason) {
				return unverified(gap.Reason)
			}
		}
	}
	for _, gap := range s.NotChecked {
		if gap.Configured && !gap.Undecided && !slices.Contains(h.latest.NotChecked, gap) {
			return unverified(gap.Reason)
		}
	}
	_, ran := s.Missed[d.Cause()]
	if !ran && len(s.Checked) == 0 {
		return unverified("the target gives no way to look for that cause")
	}
	return nil
}

// reverted looks at the lasting changes among the first steps of a plan, and returns a setback if one has to be made again.
func (h *Healer) reverted(ctx context.Context, p *journal.Progress, taken int) error {
	for _, step := range p.Plan.Steps[:taken] {
		undone := slices.ContainsFunc(p.Plan.Steps[:p.Step+1], func(later plan.Step) bool { return later.Undoes == step.Name })
		if !step.Lasts || undone {
			continue
		}
		again, err := step.Action.Prepare(ctx, h.Systems)
		_, changed := errors.AsType[action.Changed](err)
		if changed || again != nil && err == nil {
			const advice = "if something such as a GitOps controller manages that object, make the change there"
			return setback(fmt.Sprintf("heal's step %q was reverted, or did not take; %s", step.Name, advice))
		}
	}
	return nil
}
