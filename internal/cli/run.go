package cli

import (
	"errors"

	"github.com/spf13/cobra"
)

func runCommand() *cobra.Command {
	var (
		b     batch
		sel   selection
		fix   remedy
		again repetition
	)
	cmd := &cobra.Command{
		Use:   "run [NAME[/VARIANT] | FILE.yaml[/VARIANT]]...",
		Short: "Reproduce incidents and judge a remediation",
		Long: `Reproduce each incident, run the remediation against it, and judge the outcome. Give your own remediation with --exec.
Without it, relapse heal repairs the incident.

Exits 0 if every run passes, 1 if any fails, 3 if any is inconclusive, 2 on bad usage and 130 when interrupted.`,
		Example: `  relapse run cns-flood
  relapse run cns-flood --exec true                # no treatment: must fail
  relapse run dead-webhook --variants --exec ./fix.sh
  relapse run dead-webhook --exec ./operator --daemon --rbac role.yaml
  relapse run ./our-outage.yaml --exec ./fix.sh
  relapse run dead-webhook --site relapse-site.yaml --isolate --exec ./fix.sh
  relapse run --tag etcd --seeds 1-10 --exec ./agent    # pass rates
  relapse run --all --seed 7 --out reports`,
		ValidArgsFunction: completeScenario,
		RunE: func(cmd *cobra.Command, args []string) error {
			choices, err := sel.resolve(args)
			if err != nil {
				return err
			}
			if err := fix.load(); err != nil {
				return err
			}
			jobs, err := b.repeated(choices, fix, again.seedsOr(b.seed), again.repeat)
			if err != nil {
				return err
			}
			if b.keep && len(jobs) > 1 {
				return errors.New("--keep is for a single run")
			}
			b.rates = len(again.seeds) > 0 || again.repeat > 1
			return b.run(cmd, jobs)
		},
	}
	b.addFlags(cmd)
	b.addPageFlags(cmd)
	sel.addFlags(cmd)
	fix.addFlags(cmd)
	cmd.Flags().BoolVar(&b.keep, "keep", false, "leave the platform up after the verdict, until Ctrl-C")
	again.addFlags(cmd, "run each scenario this many times on each seed")
	return cmd
}
