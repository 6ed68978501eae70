// Package trace lets relapse's own commands take part in a run. As with net/http/httptrace,
// the hooks travel in the context, which keeps them out of the harness's promised API.
package trace

import (
	"context"
	"time"

	"github.com/relapse-harness/relapse/internal/judge/harm"
	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// Hooks are all optional.
type Hooks struct {
	// Progress is told of each event, one at a time.
	Progress func(report.Event)
	// Watch is given a way to see the run so far, and makes the checks run for as long as the fault is there.
	Watch func(snapshot func() report.Run)
	// Before is called before each phase from inject on. The run waits for it, and its time is not counted.
	Before func(ctx context.Context, phase string, c Console) error
	// ByHand takes the place of the remediation's command, and has no time limit.
	ByHand func(context.Context, Console) error
	// Again is given the verdict on what was done by hand, while the platform is up. If it returns true, ByHand is called again.
	Again func(context.Context, report.Run) bool
	// Damage is called after a pass, to try the judge on damage that is done with the remediation's access.
	Damage func(context.Context, *harm.Judge, remediation.Config)

	// Spec adjusts the platform that the run asks for.
	Spec func(*wire.Spec)
	// Remediation adjusts how the remediation is started, for example to isolate it.
	Remediation func(*remediation.Config)
	// Alerts follows the team's alerting rules through the run.
	Alerts Alerts
	// StartEarly starts a daemon before the fault. What it writes before the fault is harm.
	StartEarly bool
	// ControlWatch is how long a daemon is watched on a control. The default is 10 seconds.
	ControlWatch time.Duration
}

// Alerts evaluates alerting rules. The harness calls its methods in this order, and Finish even if the run ends early.
type Alerts interface {
	// Start is called once the healthy system is steady. It returns KEY=VALUE settings for the remediation, whose folder is dir.
	// The evaluation goes on until Finish. Each alert that begins to fire is passed to fired.
	Start(ctx context.Context, access wire.Access, dir string, fired func(report.Alert)) (env []string, err error)
	// AwaitCalm waits until the set-up no longer shows in the rules. It is not called for a control.
	AwaitCalm(ctx context.Context) error
	// Fault is called just before the fault is injected. A control has no fault.
	Fault()
	// Await keeps the fault untreated until every expected alert has fired. It says why not, if one never does.
	Await(ctx context.Context) (Silence, error)
	// Finish ends the evaluation, while the platform is still up.
	Finish(ctx context.Context) AlertOutcome
}

// Silence explains the expected alerts that did not fire. It is zero if they all did.
type Silence struct {
	// NotAlerted is about the rules that were evaluated, and NotModelled about those that a run cannot evaluate.
	NotAlerted, NotModelled string
}

// AlertOutcome is what the alerting rules did in a run.
type AlertOutcome struct {
	Alerts     []report.Alert
	CannotTell []report.RuleDoubt
	// FalseAlert explains an alert that fired on a control.
	FalseAlert            string
	NotModelled, Warnings []string
	Timers                []wire.Timer
}

// Console is what a person at the run can use.
type Console struct {
	// Config starts commands in the remediation's environment.
	remediation.Config
	// Symptom and Truth are set once they are known.
	Symptom string
	Truth   []format.Finding
	// Check runs every check once.
	Check func(context.Context) []report.Track
}

type key struct{}

// With returns a context whose run has these hooks.
func With(ctx context.Context, hooks Hooks) context.Context {
	return context.WithValue(ctx, key{}, hooks)
}

// From returns the hooks of a context, if it has any.
func From(ctx context.Context) Hooks {
	hooks, _ := ctx.Value(key{}).(Hooks)
	return hooks
}
