package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

func runCommand() *cobra.Command {
	r := newRunner()
	var again repetition
	cmd := &cobra.Command{
		Use:   "run [NAME[/VARIANT] | FILE.yaml[/VARIANT]]...",
		Short: "Reproduce incidents and judge a remediation",
		Long: `Reproduce each incident, run the remediation against it, and judge the outcome. Give your own remediation with --exec.
Without it, and with no exec in relapse.yaml, relapse heal repairs the incident.

Exits 0 if every run passes, 1 if any fails, 3 if any is inconclusive, 2 on bad usage and 130 when interrupted.`,
		Example: `  relapse run cns-flood
  relapse run cns-flood --exec true                # no treatment: must fail
  relapse run dead-webhook --variants --exec ./fix.sh
  relapse run dead-webhook --exec ./operator --daemon --rbac role.yaml
  relapse run ./our-outage.yaml --exec ./fix.sh
  relapse run dead-webhook --site relapse-site.yaml --isolate --exec ./fix.sh
  relapse run --tag etcd --seeds 1-10 --exec ./agent    # pass rates
  relapse run --all --seed 7 --out reports`,
		RunE: r.loaded(func(names []string) error {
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
		}),
	}
	r.attach(cmd)
	r.addShardFlag()
	r.addPageFlags()
	r.addSelectionFlags(cmd)
	cmd.Flags().BoolVar(&r.batch.Keep, "keep", false, "leave the platform up after the verdict, until Ctrl-C")
	again.addFlags(cmd, "run each scenario this many times on each seed")
	return cmd
}
