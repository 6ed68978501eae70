package cli

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/cli/gate"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/judge/trace"
)

// job is one run.
type job struct {
	choice
	remedy
	seed    int64
	backend harness.Backend
	trial   *report.Trial
	// number is its place in the whole selection, whichever shard it is in.
	number int

	hooks trace.Hooks
	// introduce, if set, speaks before the run, in place of the display of its phases.
	introduce func(context.Context)
	// annotate, if set, adds to the run what only its command knows: a demo's scenes, or a drill's debrief.
	annotate func(*report.Run)
	// graded, if set, is called once the verdict on work by hand is in the report. If it returns true, that work goes on.
	graded func(context.Context) bool
	// secret is a drill: nothing may name its scenario before its verdict.
	secret bool
}

func (j job) key() gate.Key {
	return gate.Key{Scenario: j.scenario.Name, Variant: j.variant.Name, Backend: string(j.backend), Seed: j.seed}
}

func (j job) logs(attempt int) string {
	name := fmt.Sprintf("%03d-%s-%s", j.number, j.scenario.Name, j.variant.Name)
	if j.secret {
		name = fmt.Sprintf("%03d-drill", j.number)
	} else if attempt > 1 {
		name += "-" + strconv.Itoa(attempt)
	}
	return filepath.Join("logs", name)
}

// repetition is the flags that run each choice more than once.
type repetition struct {
	seeds  gate.Seeds
	repeat int
}

func (r *repetition) addFlags(cmd *cobra.Command, repeatUsage string) {
	cmd.Flags().Var(&r.seeds, "seeds", "run on each of these seeds, as in 1-10 or 1,4,7")
	cmd.Flags().IntVar(&r.repeat, "repeat", 1, repeatUsage)
	cmd.MarkFlagsMutuallyExclusive("seed", "seeds")
}

func (r repetition) seedsOr(seed int64) []int64 {
	if len(r.seeds) == 0 {
		return []int64{seed}
	}
	return r.seeds
}

const (
	maxRepeat = 10000
	maxJobs   = 1_000_000
)

// repeated is each choice, on each seed, that many times.
func (b *batch) repeated(choices []choice, r remedy, seeds []int64, repeat int) (jobs []job, err error) {
	if repeat < 1 || repeat > maxRepeat {
		return nil, fmt.Errorf("--repeat must be from 1 to %d", maxRepeat)
	}
	if n := len(choices) * len(seeds) * repeat; n > maxJobs {
		return nil, fmt.Errorf("the selection, seeds and repeats come to %d runs, and the limit is %d", n, maxJobs)
	}
	for _, c := range choices {
		for _, seed := range seeds {
			for range repeat {
				jobs = append(jobs, job{choice: c, remedy: r, seed: seed, backend: harness.Backend(b.backend)})
			}
		}
	}
	return jobs, nil
}
