// Package trace lets relapse's own commands take part in a run. As with net/http/httptrace,
// the hooks travel in the context, which keeps them out of the harness's promised API.
package trace

import (
	"context"

	"github.com/relapse-harness/relapse/internal/remediation"
	"github.com/relapse-harness/relapse/internal/report"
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
