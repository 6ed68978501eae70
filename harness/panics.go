package harness

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/pipeline/format"
)

// contain calls a scenario's function. If that panics, it costs this run and not the whole batch.
func contain[T any](abort context.CancelCauseFunc, call func() (T, error)) (result T, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("the scenario panicked%s: %v", panicSite(), value)
			abort(err)
		}
	}()
	return call()
}

// panicSite is the first line outside the runtime on the stack of a deferred function.
func panicSite() string {
	callers := make([]uintptr, 16)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	for {
		frame, more := frames.Next()
		if !strings.HasPrefix(frame.Function, "runtime.") && !strings.HasPrefix(frame.Function, "internal/runtime") {
			return fmt.Sprintf(" at %s:%d", frame.File, frame.Line)
		}
		if !more {
			return ""
		}
	}
}

func containReader[T any](
	abort context.CancelCauseFunc, read func(context.Context, *Platform) (T, error),
) func(context.Context, *Platform) (T, error) {
	if read == nil {
		return nil
	}
	return func(ctx context.Context, p *Platform) (T, error) {
		return contain(abort, func() (T, error) { return read(ctx, p) })
	}
}

func containStep(abort context.CancelCauseFunc, step Step) Step {
	if step == nil {
		return nil
	}
	return func(ctx context.Context, p *Platform) error {
		_, err := contain(abort, func() (struct{}, error) { return struct{}{}, step(ctx, p) })
		return err
	}
}

func containList[T format.Finding | Allowance](abort context.CancelCauseFunc, list func() []T) func() []T {
	if list == nil {
		return nil
	}
	return func() []T {
		items, _ := contain(abort, func() ([]T, error) { return list(), nil })
		return items
	}
}

// containPanics wraps every function of an incident.
func containPanics(in Incident, abort context.CancelCauseFunc) Incident {
	for _, step := range []*Step{&in.Setup, &in.Background, &in.Inject, &in.Provoke, &in.Churn.Provoke, &in.Churn.Steps} {
		*step = containStep(abort, *step)
	}
	in.Signature = containReader(abort, in.Signature)
	in.Page = containReader(abort, in.Page)
	in.Churn.Signature = containReader(abort, in.Churn.Signature)
	in.Expected = containList(abort, in.Expected)
	in.Scope = &Scope{Allow: containList(abort, in.Scope.Allowances)}
	in.Checks, in.Invariants, in.Gauges = slices.Clone(in.Checks), slices.Clone(in.Invariants), slices.Clone(in.Gauges)
	for i, check := range in.Checks {
		in.Checks[i].Run = containStep(abort, check.Run)
	}
	for i, invariant := range in.Invariants {
		in.Invariants[i].Harm = containReader(abort, invariant.Harm)
	}
	for i, gauge := range in.Gauges {
		in.Gauges[i].Read = containReader(abort, gauge.Read)
	}
	return in
}
