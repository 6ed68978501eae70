package cli

import (
	"cmp"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/cli/config"
	"github.com/relapse-harness/relapse/cli/gate"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/exit"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
)

func compareCommand() *cobra.Command {
	var configPath string
	var budget budgetFlag
	cmd := &cobra.Command{
		Use: "compare BEFORE AFTER", Short: "Compare a report with an earlier one or a baseline, as gate does", Args: cobra.ExactArgs(2),
		Long: `Compare a report with an earlier report or a baseline, by the rules and exit codes of gate. Nothing is run.
Budgets come from relapse.yaml or --budget.`,
		Example: "  relapse compare main/report.json branch/report.json\n  relapse compare baseline.json relapse-out --budget 30s",
		RunE: func(cmd *cobra.Command, args []string) error {
			file, configErr := config.Load(configPath, cmd.Flags().Changed("config"))
			budgets, budgetErr := budget.or(cmd, file.Budgets)
			before, beforeErr := gate.Load(args[0])
			after, afterErr := report.Load(args[1])
			if err := cmp.Or(configErr, budgetErr, beforeErr, afterErr); err != nil {
				return err
			}
			changes := gate.Compare(before, after, budgets)
			changes.Print(cmd.OutOrStdout())
			appendStepSummary(cmd, changes.Markdown())
			return exit.With(changes.ExitCode())
		},
	}
	addConfigFlag(cmd, &configPath)
	budget.add(cmd)
	return cmd
}

// budgetFlag replaces every budget of relapse.yaml.
type budgetFlag struct{ recovery time.Duration }

func (b *budgetFlag) add(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&b.recovery, "budget", 0, "the longest that any recovery may take, from the remediation's start")
}

func (b budgetFlag) or(cmd *cobra.Command, configured gate.Budgets) (gate.Budgets, error) {
	if b.recovery < 0 {
		return gate.Budgets{}, errors.New("--budget must be 0, for none, or more")
	}
	if cmd.Flags().Changed("budget") {
		return gate.Budgets{Recovery: strictyaml.Duration(b.recovery)}, nil
	}
	return configured, nil
}
