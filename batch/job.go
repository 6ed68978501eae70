package batch

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/judge/report"
)

// Job is one run.
type Job struct {
	Scenario harness.Scenario
	// Options name the variant. The batch sets Logs, and the hooks that show the run.
	harness.Options
	// Trial is set if the verdict is known beforehand.
	Trial *report.Trial
	// Introduce, if set, speaks before the run, in place of the display of its phases.
	Introduce func(context.Context)
	// Annotate, if set, adds what only the command knows: a demo's scenes, or a drill's debrief. The run may still be in progress.
	Annotate func(*report.Run)
	// Secret is a drill: nothing may name its scenario before its verdict.
	Secret bool
	// AfterSecret boots before a drill's verdict, so the folder of its logs must not name the scenario either.
	AfterSecret bool

	// number is its place in the whole selection, whichever shard it is in.
	number int
}

// Name is SCENARIO/VARIANT.
func (j Job) Name() string { return j.Scenario.Name + "/" + j.Variant }

// logs is the folder of one attempt, relative to the report.
func (j Job) logs(attempt int) string {
	name := j.Scenario.Name + "-" + j.Variant
	switch {
	case j.Secret || j.AfterSecret:
		name = "drill"
	case j.Survey:
		// A survey writes no report, so it must leave the logs of an earlier one alone.
		name = "coverage-" + name
	case attempt > 1:
		name += "-" + strconv.Itoa(attempt)
	}
	return filepath.Join("logs", fmt.Sprintf("%03d-%s", j.number, name))
}

func (j Job) annotated(run report.Run) report.Run {
	run = run.WithTrial(j.Trial)
	if j.Annotate != nil {
		j.Annotate(&run)
	}
	return run
}
