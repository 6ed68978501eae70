package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/harness"
)

func runCommand() *cobra.Command {
	var (
		b      batch
		sel    selection
		exec   string
		repeat int
	)
	cmd := &cobra.Command{
		Use:   "run [NAME[/VARIANT]]...",
		Short: "Reproduce incidents and judge a remediation",
		Long: `Reproduce each incident, run the remediation against it, and judge the outcome.

Exits 0 if every run passes, 1 if any fails, 3 if any is inconclusive, 2 on bad usage and 130 when interrupted.`,
		Example: `  relapse run cns-flood
  relapse run cns-flood --exec true                # no treatment: must fail
  relapse run dead-webhook --variants --exec ./fix.sh
  relapse run --all --seed 7 --out reports`,
		ValidArgsFunction: completeScenario,
		RunE: func(cmd *cobra.Command, args []string) error {
			choices, err := sel.resolve(args)
			switch {
			case err != nil:
				return err
			case repeat < 1 || repeat > 10000:
				return errors.New("--repeat must be from 1 to 10000")
			case strings.TrimSpace(exec) == "":
				return errors.New("--exec is empty; give true for no treatment")
			}
			var jobs []job
			for _, c := range choices {
				for range repeat {
					jobs = append(jobs, job{choice: c, exec: exec})
				}
			}
			if b.keep && len(jobs) > 1 {
				return errors.New("--keep is for a single run")
			}
			return b.run(cmd, jobs)
		},
	}
	b.addFlags(cmd)
	cmd.Flags().BoolVar(&sel.all, "all", false, "run every scenario's default variant")
	cmd.Flags().BoolVar(&sel.variants, "variants", false, "run every variant of what is selected")
	cmd.Flags().StringVar(&exec, "exec", harness.DefaultExec, "the remediation, as a shell command; true is no treatment")
	cmd.Flags().BoolVar(&b.keep, "keep", false, "leave the platform up after the verdict, until Ctrl-C")
	cmd.Flags().IntVar(&repeat, "repeat", 1, "run each this many times, with the same seed")
	return cmd
}
