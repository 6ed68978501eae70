package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/batch"
	"github.com/relapse-harness/relapse/cli/config"
)

// repetition is the flags that run each choice more than once.
type repetition struct {
	seeds  config.Seeds
	repeat int
}

func (r *repetition) addFlags(cmd *cobra.Command, repeatUsage string) {
	cmd.Flags().Var(&r.seeds, "seeds", "run on each of these seeds, as in 1-10 or 1,4,7")
	cmd.Flags().IntVar(&r.repeat, "repeat", 1, repeatUsage)
	cmd.MarkFlagsMutuallyExclusive("seed", "seeds")
}

const (
	maxRepeat = 10000
	maxJobs   = 1_000_000
)

// repeated is each of the named choices, on each seed, that many times.
func (r *runner) repeated(names []string, again repetition) (jobs []batch.Job, err error) {
	choices, err := r.resolve(names)
	if err != nil {
		return nil, err
	}
	if len(again.seeds) == 0 {
		again.seeds = config.Seeds{r.Seed}
	}
	if again.repeat < 1 || again.repeat > maxRepeat {
		return nil, fmt.Errorf("--repeat must be from 1 to %d", maxRepeat)
	}
	if n := len(choices) * len(again.seeds) * again.repeat; n > maxJobs {
		return nil, fmt.Errorf("the selection, seeds and repeats come to %d runs, and the limit is %d", n, maxJobs)
	}
	for _, c := range choices {
		j := r.job(c)
		for _, j.Seed = range again.seeds {
			jobs = append(jobs, slices.Repeat([]batch.Job{j}, again.repeat)...)
		}
	}
	return jobs, nil
}
