package heal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/journal"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/survey"
)

// repair shows a survey, and carries out its plans in their order.
func (h *Healer) repair(ctx context.Context, s survey.Survey) error {
	var plans []plan.Diagnosis
	s.Diagnoses = slices.Clone(s.Diagnoses)
	for i, d := range s.Diagnoses {
		stopped := slices.ContainsFunc(h.stopped, func(earlier stoppedPlan) bool { return overlap(earlier.Diagnosis, d) })
		if len(d.Steps) == 0 || d.Workload || stopped {
			continue
		}
		at, repaired := h.lastRepair(d)
		if repaired && !h.Again {
			why := "heal applied its remedy at " + at.Format(time.RFC3339) + " and it is back, so something undoes that; --again repeats it"
			s.Diagnoses[i] = d.HandOver(h.Systems, why)
			continue
		}
		plans = append(plans, d)
	}
	s.Print(h.Out, false)
	if err := h.publish(s.Diagnoses...); err != nil {
		return err
	}
	if len(plans) > 0 && !h.Consent(ctx) {
		return errNoConsent
	}
	h.planned = append(h.planned, plans...)
	for _, d := range plans {
		if err := h.conclude(d, h.start(ctx, d)); err != nil {
			return err
		}
	}
	return nil
}

// start carries out a new plan, unless it depends on one that has stopped or it is not allowed.
func (h *Healer) start(ctx context.Context, d plan.Diagnosis) error {
	for _, earlier := range h.stopped {
		if !survey.Depends(d, earlier.Diagnosis) {
			continue
		}
		if errors.Is(earlier.err, errEscalated) {
			why := fmt.Sprintf("its plan depends on the one for %s, which was escalated: heal again after that", earlier.Cause())
			return h.handOver(d, why)
		}
		return planError{fmt.Errorf("the plan for %s was not started: it depends on the one for %s", d.Cause(), earlier.Cause())}
	}
	if !h.allowed(d.Steps) {
		return planError{fmt.Errorf("the plan for %s was not started: it needs --allow disruptive", d.Cause())}
	}
	if err := h.lock(ctx); err != nil {
		return err
	}
	h.acted = false
	return h.carry(h.locked, &journal.Progress{Plan: d, Began: time.Now().UTC(), Unshared: true})
}

// allowed asks the actions as well as the steps, because a plan from a journal may mark too few.
func (h *Healer) allowed(steps []plan.Step) bool {
	return h.Disruptive || !slices.ContainsFunc(steps, func(s plan.Step) bool { return s.Disruptive || action.Disrupts(s.Action.Action) })
}

func (h *Healer) lastRepair(d plan.Diagnosis) (at time.Time, recent bool) {
	for _, r := range slices.Backward(h.Store.Repairs) {
		if time.Since(r.At) < Memory && has(d, r.Cause, r.Subject) {
			return r.At, true
		}
	}
	return time.Time{}, false
}

func has(d plan.Diagnosis, cause format.Cause, subject string) bool {
	return slices.ContainsFunc(d.Findings, func(f format.Finding) bool { return f.Cause == cause && f.Subject == subject })
}

// overlap reports whether two diagnoses have a finding in common.
func overlap(a, b plan.Diagnosis) bool {
	return slices.ContainsFunc(a.Findings, func(f format.Finding) bool { return has(b, f.Cause, f.Subject) })
}
