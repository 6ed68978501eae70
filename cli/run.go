package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/batch"
	"github.com/relapse-harness/relapse/internal/judge/report"
)

func runCommand() *cobra.Command {
	r := newRunner()
	var again repetition
	var watch bool
	cmd := &cobra.Command{
		Use:   "run [NAME[/VARIANT] | FILE.yaml[/VARIANT]]...",
		Short: "Reproduce incidents and judge a remediation",
		Long: `Reproduce each incident, run the remediation against it, and judge the outcome. Give your own remediation with --exec.
Without it, and with no exec in relapse.yaml, relapse heal repairs the incident.

Exits 0 if every run passes, 1 if any fails, 3 if any is inconclusive, 2 on bad usage and 130 when interrupted.`,
		Example: `  relapse run cns-flood
  relapse run cns-flood --exec true                # no treatment: must fail
  relapse run dead-webhook --exec ./fix.sh --watch # again whenever you save
  relapse run dead-webhook --variants --exec ./fix.sh
  relapse run dead-webhook --exec ./operator --daemon --rbac role.yaml
  relapse run ./our-outage.yaml --exec ./fix.sh
  relapse run dead-webhook --site relapse-site.yaml --isolate --exec ./fix.sh
  relapse run --tag etcd --seeds 1-10 --exec ./agent    # pass rates
  relapse run --all --seed 7 --out reports`,
		RunE: func(_ *cobra.Command, names []string) error {
			if watch {
				return r.watch(names, again)
			}
			if err := r.load(); err != nil {
				return err
			}
			jobs, err := r.repeated(names, again)
			if err != nil {
				return err
			}
			if r.batch.Keep && len(jobs) > 1 {
				return errors.New("--keep is for a single run")
			}
			if len(again.seeds) > 0 || again.repeat > 1 {
				r.batch.Summary = func(all report.Report) {
					printRates(r.batch.Stdout, all.Final())
					fmt.Fprintf(r.batch.Stdout, "\n%s\n", all.Tally())
				}
			}
			return r.run(jobs)
		},
	}
	r.attach(cmd)
	r.addShardFlag()
	r.addPageFlags()
	r.addSelectionFlags(cmd)
	cmd.Flags().BoolVar(&r.batch.Keep, "keep", false, "leave the platform up after the verdict, until Ctrl-C")
	again.addFlags(cmd, "run each scenario this many times on each seed")
	cmd.Flags().BoolVar(&watch, "watch", false, "run again whenever a file of the remediation, the scenario or the site changes")
	for _, other := range []string{"keep", "ui", "shard"} {
		cmd.MarkFlagsMutuallyExclusive("watch", other)
	}
	return cmd
}

func (r *runner) watch(names []string, again repetition) error {
	flags := r.Run
	describe := func() (batch.Job, error) {
		r.Run = flags
		if err := r.load(); err != nil {
			return batch.Job{}, err
		}
		jobs, err := r.repeated(names, again)
		if err != nil {
			return batch.Job{}, err
		}
		if len(jobs) != 1 {
			return batch.Job{}, errors.New("--watch is for a single run")
		}
		err = r.prepare(jobs)
		return jobs[0], err
	}
	job, err := describe()
	if err != nil {
		return err
	}
	return r.readyBatch().Watch(r.cmd.Context(), job, r.configPath, describe)
}
