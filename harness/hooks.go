package harness

import (
	"context"

	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// Hooks let relapse's own commands take part in a run. All are optional, and they may change in any release.
type Hooks struct {
	// Progress is told of each event, one at a time.
	Progress func(report.Event)
	// Stream is given each line that the remediation prints.
	Stream func(line string)
	// Watch is given a way to see the run so far, and makes the checks run for as long as the fault is there.
	Watch func(snapshot func() Result)
	// Ready is called once the fault persists. The run waits for it, does not count its time, and then looks for the error again.
	Ready func(context.Context) error
	// Before is called before each phase from inject on. The run waits for it, and its time is not counted.
	Before func(ctx context.Context, phase string, c Console) error
	// ByHand takes the place of the remediation's command, and has no time limit.
	ByHand func(context.Context, Console) error
	// Trainee says that ByHand is a person's drill. One who reports nothing has then failed to repair, and has not misdiagnosed.
	Trainee bool
	// Again is given the verdict on what was done by hand, while the platform is up. If it returns true, ByHand is called again.
	Again func(context.Context, Result) bool
}

// Console is what a person at the run can use.
type Console struct {
	// Config starts commands in the remediation's environment. Its Page is set once the incident has been reproduced.
	remediation.Config
	// Truth is set once the fault is there.
	Truth []format.Finding
	// Check runs every check once.
	Check func(context.Context) []report.Track
}
