package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/internal/cli/gate"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/exit"
)

func compareCommand() *cobra.Command {
	var s settings
	cmd := &cobra.Command{
		Use: "compare BEFORE AFTER", Short: "Compare a report with an earlier one or a baseline, as gate does", Args: cobra.ExactArgs(2),
		Long: `Compare a report with an earlier report or a baseline, by the rules and exit codes of gate. Nothing is run.
Budgets come from relapse.yaml or --budget.`,
		Example: "  relapse compare main/report.json branch/report.json\n  relapse compare baseline.json relapse-out --budget 30s",
		RunE: func(cmd *cobra.Command, args []string) error {
			config, configErr := s.load(cmd)
			before, beforeErr := gate.Load(args[0])
			after, afterErr := report.Load(args[1])
			if err := cmp.Or(configErr, beforeErr, afterErr); err != nil {
				return err
			}
			changes := gate.Compare(before, after, config.Budgets)
			changes.Print(cmd.OutOrStdout())
			appendStepSummary(cmd, changes.Markdown())
			return exit.With(changes.ExitCode())
		},
	}
	s.addFlags(cmd)
	return cmd
}
