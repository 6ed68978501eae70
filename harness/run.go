package harness

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/judge/report"
)

// run takes a plan through the lifecycle. Each of its parts keeps its own state.
type run struct {
	plan
	platform *Platform
	evidence *evidence
	checks   *checker
	guard    *guard
	// treatment is the remediation, from its start to the verdict on it.
	treatment *treatment
	facts     facts
	// firstSymptom is the incident's error as it was first seen.
	firstSymptom string
	// graded is true once a person has been given the final verdict.
	graded bool

	// alertEnv is what the remediation needs to reach the run's metrics. It is set once they are being evaluated.
	alertEnv []string
	alerting bool
	// abort ends the run for a reason that is not the remediation's, and background has the goroutines that end with it.
	abort      context.CancelCauseFunc
	background sync.WaitGroup
}

type phase struct {
	name  string
	skip  bool
	enter func(context.Context) error
}

// judge goes through the lifecycle until a phase settles the verdict.
func (r *run) judge(caller context.Context, named Result, outline report.Timeline) Result {
	ctx, abort := context.WithCancelCause(caller)
	defer abort(nil)
	r.abort = abort
	r.Incident = containPanics(r.Incident, abort)
	r.evidence = newEvidence(named, outline, &r.plan)

	reproduced := r.pass(ctx,
		phase{"boot", false, r.start},
		phase{"steady", false, r.steady},
		phase{"inject", false, r.inject},
		phase{"reproduce", r.control(), r.reproduce},
		phase{"persist", r.control(), r.persist})
	for again := reproduced && r.awaitTurn(ctx); again; {
		held := r.pass(ctx,
			phase{"remediate", false, r.remediate},
			phase{"recover", false, r.recover},
			phase{"hold", false, r.hold})
		if held {
			r.endTreatment(ctx)
			r.pass(ctx, phase{"churn", r.facts.verdict().reason != report.Recovered, r.churn})
		}
		again = r.gradeAgain(ctx)
	}
	_ = r.evidence.timePhase("teardown", func() error { return r.teardown(ctx, caller) })
	return r.evidence.snapshot()
}

// errSettled ends the lifecycle early, with the reason already among the facts.
var errSettled = errors.New("the verdict is settled")

// pass goes through phases in order, and reports whether the run goes on after them.
func (r *run) pass(ctx context.Context, phases ...phase) bool {
	for _, p := range phases {
		if p.skip {
			continue
		}
		err := r.letPresenterTalk(ctx, p.name)
		var waitedFor string
		if err == nil {
			err = r.evidence.timePhase(p.name, func() error {
				ctx, end := r.followWaits(ctx, p.name)
				defer func() { waitedFor = end() }()
				return p.enter(ctx)
			})
		}
		// What a phase saw while the platform was dying says nothing about the remediation.
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		if err == nil {
			continue
		}
		switch {
		case errors.Is(err, errSettled):
		case ctx.Err() == nil && errors.Is(err, context.Canceled):
			// A budget ends by cancelling its context.
			r.facts.trouble = p.name + ": its time ran out: " + err.Error()
		case errors.Is(err, context.Canceled) && waitedFor != "":
			r.facts.trouble = trouble(p.name, err) + ", while it waited for " + waitedFor
		default:
			r.facts.trouble = trouble(p.name, err)
		}
		return false
	}
	return true
}

func trouble(phase string, err error) string {
	if errors.Is(err, context.Canceled) {
		return "the run was interrupted in " + phase
	}
	return phase + ": " + err.Error()
}

// awaitTurn holds a platform that was made ready beforehand, and reports whether its fault is then still there to be treated.
func (r *run) awaitTurn(ctx context.Context) bool {
	if r.Hooks.Ready == nil {
		return true
	}
	resume := r.evidence.stopTheClock()
	err := r.Hooks.Ready(ctx)
	resume()
	if err == nil && !r.control() {
		r.facts.selfHealed = r.errorGone(ctx)
	}
	if err := cmp.Or(context.Cause(ctx), err); err != nil {
		r.facts.selfHealed, r.facts.trouble = "", trouble("persist", err)
		return false
	}
	return r.facts.selfHealed == ""
}

// letPresenterTalk waits before a phase for as long as a demo wants. That time is not counted.
func (r *run) letPresenterTalk(ctx context.Context, phase string) error {
	if r.Hooks.Before == nil || phase == "boot" || phase == "steady" {
		return nil
	}
	if phase == "remediate" {
		defer r.showChecks(ctx)()
	}
	defer r.evidence.stopTheClock()()
	return r.Hooks.Before(ctx, phase, r.console())
}

// gradeAgain gives a person the verdict so far, and reports whether they want to go on working.
func (r *run) gradeAgain(ctx context.Context) bool {
	if r.Hooks.Again == nil || r.treatment == nil || r.facts.trouble != "" {
		return false
	}
	r.conclude(ctx)
	if !r.Hooks.Again(ctx, r.evidence.snapshot()) {
		r.graded = true
		return false
	}
	r.treatment = nil
	r.facts = facts{control: r.facts.control, falseAlert: r.facts.falseAlert}
	return true
}

func (r *run) teardown(ctx, caller context.Context) error {
	if !r.graded {
		r.conclude(ctx)
	}
	r.evidence.update(func(result *Result) { result.Interrupted = caller.Err() != nil && result.Verdict == Inconclusive })
	var err error
	if r.Keep != nil && r.guard != nil && r.guard.stop != nil && ctx.Err() == nil {
		err = r.keep()
	}
	r.abort(nil)
	r.background.Wait()
	if r.platform != nil {
		err = errors.Join(err, r.platform.stop())
	}
	if err != nil {
		r.evidence.warn("teardown: " + err.Error())
	}
	return err
}

// keep holds the platform up. What is then done by hand is not judged, and its time is not counted.
func (r *run) keep() error {
	script, err := remediation.WriteScript(r.remediationConfig())
	if err != nil {
		return err
	}
	r.guard.stop()
	r.evidence.emit(report.Event{Paused: true})
	result := r.evidence.snapshot()
	// What is done to a platform that is being kept is no part of the timeline.
	r.evidence.update(func(final *Result) { final.Timeline = result.Timeline })
	defer r.evidence.stopTheClock()()
	r.Keep(result, Entrance{Kubeconfig: r.platform.access.Operator.Kubernetes.Kubeconfig, Script: script})
	return nil
}
