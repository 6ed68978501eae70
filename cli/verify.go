package cli

import (
	"fmt"
	"hash/crc32"
	"io"
	"path"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/batch"
	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/script"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// mutantTimeout ends a runbook that waits for the effect of a step that it did not take.
const mutantTimeout = time.Minute

func verifyCommand() *cobra.Command {
	r := newRunner()
	var (
		mutate bool
		damage bool
		only   string
		sample uint32
	)
	cmd := &cobra.Command{
		Use:   "verify [NAME[/VARIANT] | FILE.yaml]...",
		Short: "Check that a scenario fails its wrong fixes and passes its right ones",
		Long: `Test a scenario with fixes whose verdicts are known. An untreated incident must fail. The runbook must pass on every
variant, each right fix must pass, and each wrong fix must fail for the reason that it declares.

With --mutate, drop each step of the runbook in turn instead. That must fail, unless the runbook says why not.

With --harm, run the runbook and then do damage that the judge must catch. One trial harms bystanders, one leaves the broken
component unable to restart, and one takes the fix back after the recovery.

Exits 0 if every trial ends as expected, 1 if any does not, and 3 if any is inconclusive.`,
		Example: "  relapse verify dead-webhook\n  relapse verify cns-flood --mutate\n  relapse verify --all",
		RunE: r.loaded(func(args []string) error {
			plan := r.trials
			switch {
			case damage:
				plan = r.damageTrials
			case mutate:
				plan = r.mutants
				if !r.cmd.Flags().Changed("timeout") && r.file.Timeout == 0 {
					r.Timeout = mutantTimeout
				}
			}
			jobs, err := r.each(args, plan)
			if err == nil && only != "" {
				jobs, err = named(jobs, only)
			}
			if err == nil && sample > 1 {
				jobs, err = sampled(jobs, sample)
			}
			if err != nil {
				return err
			}
			err = r.run(jobs)
			runs := r.batch.Report().Runs
			if mutate && len(runs) > 0 {
				printMutants(r.batch.Stdout, runs)
			}
			if damage && len(runs) > 0 {
				printDamage(r.batch.Stdout, runs)
			}
			return err
		}),
	}
	r.attach(cmd)
	r.addShardFlag()
	cmd.Flags().BoolVar(&r.all, "all", false, "verify every scenario")
	cmd.Flags().BoolVar(&mutate, "mutate", false, "drop each step of the runbook in turn, and show which omissions are caught")
	cmd.Flags().BoolVar(&damage, "harm", false, "do damage after the runbook, and show what the judge misses")
	cmd.MarkFlagsMutuallyExclusive("harm", "mutate")
	cmd.Flags().Uint32Var(&sample, "sample", 1, "run about one trial in `N`; the sample stays the same when trials are added")
	r.addTagFlag(cmd)
	cmd.Flags().StringVar(&only, "only", "", "run only the `trial` of this name, such as leave-ignore")
	return cmd
}

func named(jobs []batch.Job, name string) (chosen []batch.Job, err error) {
	var names []string
	for _, j := range jobs {
		names = append(names, j.Trial.Name)
		if j.Trial.Name == name || strings.TrimSuffix(path.Base(j.Trial.Name), ".sh") == strings.TrimSuffix(name, ".sh") {
			chosen = append(chosen, j)
		}
	}
	if len(chosen) == 0 {
		return nil, text.Unknown("trial", name, names)
	}
	return chosen, nil
}

// sampled chooses each trial by its own name alone.
func sampled(jobs []batch.Job, oneIn uint32) (chosen []batch.Job, err error) {
	for _, j := range jobs {
		name := j.Name() + " " + j.Trial.Name
		if crc32.ChecksumIEEE([]byte(name))%oneIn == 0 {
			chosen = append(chosen, j)
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("--sample %d leaves none of the %d trials", oneIn, len(jobs))
	}
	return chosen, nil
}

// trials are the runs whose verdicts are known.
func (r *runner) trials(c choice) (jobs []batch.Job, err error) {
	trials, err := script.Trials(c.scenario, c.variants(), harness.Site{Seed: r.Seed})
	for _, t := range trials {
		jobs = append(jobs, r.trial(c.scenario, t))
	}
	return jobs, err
}

// mutants are the runbook without each of its steps, on a variant that takes that step.
func (r *runner) mutants(c choice) (jobs []batch.Job, err error) {
	fixes, err := script.Read(c.scenario)
	for _, step := range fixes.Steps {
		for _, v := range c.variants() {
			if step.Variant == v.Name {
				mutant := report.Trial{Name: "without " + step.Name, Mutant: true, Optional: step.Optional}
				// A step may be a filter, so its stand-in passes its input on.
				without := fixes.Replacing(harness.RunbookStep{Name: step.Name, Script: "cat"})
				jobs = append(jobs, r.trial(c.scenario, script.Trial{Trial: mutant, Command: without, Variant: v}))
			}
		}
	}
	return jobs, err
}

func printMutants(out io.Writer, runs []report.Run) {
	caught := 0
	for _, run := range runs {
		switch {
		case run.Verdict == report.Fail:
			caught++
		case run.Verdict == report.Pass && run.Trial.Optional != "":
			fmt.Fprintf(out, "%s passes %s: %s\n", run.Name(), run.Trial.Name, run.Trial.Optional)
		case run.Verdict == report.Pass:
			fmt.Fprintf(out, "%s passes %s, and NOTHING EXPLAINS IT\n", run.Name(), run.Trial.Name)
		}
	}
	fmt.Fprintf(out, "the judge caught %d of %d omissions\n", caught, len(runs))
}
