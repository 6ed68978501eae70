// Package training shows an incident to a room, or lets someone fix it by hand. It has no logic of any scenario's.
package training

import (
	"context"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/judge/trace"
)

// Part is what a demo or a drill does in one run.
type Part struct {
	// Introduce is called before the run.
	Introduce func(context.Context)
	Hooks     trace.Hooks
	// Annotate adds the demo's scenes or the drill's debrief to the run. It can be called while the run is in progress.
	Annotate func(*report.Run)
}
