package cli

import (
	"math/rand/v2"
	"strings"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/cli/catalogue"
	"github.com/relapse-harness/relapse/internal/cli/training"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/judge/script"
	"github.com/relapse-harness/relapse/internal/plumbing/exit"
)

func drillCommand() *cobra.Command {
	b := batch{parallel: 1, timeout: harness.DefaultTimeout, page: page{followLatest: true}}
	var join bool
	cmd := &cobra.Command{
		Use:   "drill [NAME[/VARIANT] | FILE.yaml]",
		Short: "Get paged, and fix an incident by hand",
		Long: `Get paged with only the symptom, and a shell on the broken platform. Leaving the shell gives the verdict
and a debrief. With no name, the seed chooses the scenario and the variant, and they are kept secret.
The seed is random unless you give one.`,
		Example:           "  relapse drill\n  relapse drill etcd-tls --ui\n  relapse drill --join      # in a second terminal",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeScenario,
		RunE: func(cmd *cobra.Command, args []string) error {
			if join {
				return training.Join(cmd.Context(), strings.Join(args, ""), cmd.OutOrStdout())
			}
			known, err := localCatalogue()
			if err != nil {
				return err
			}
			if len(args) == 0 {
				if !cmd.Flags().Changed("seed") {
					b.seed = 1 + rand.Int64N(9999)
				}
				args = []string{surprise(known, harness.Site{Seed: b.seed}, harness.Backend(b.backend))}
			}
			c, err := selection{known: known}.one(args[0])
			if err != nil {
				return err
			}
			return b.drill(cmd, c)
		},
	}
	b.addRunFlags(cmd)
	b.addPageFlags(cmd)
	b.isolation.addFlags(cmd)
	cmd.Flags().BoolVar(&join, "join", false, "open another shell on the drill that is running")
	return cmd
}

// surprise picks among the single incidents, which are those that have hints, and skips what the backend cannot run.
func surprise(known catalogue.Catalogue, site harness.Site, backend harness.Backend) string {
	var incidents [][]string
	for _, s := range known {
		var names []string
		for _, v := range s.Variants {
			if backend == harness.Kind || !v.Build(site).Needs.RealNodes {
				names = append(names, s.Name+"/"+v.Name)
			}
		}
		if len(s.Hints) > 0 && len(names) > 0 {
			incidents = append(incidents, names)
		}
	}
	names := incidents[site.Pick("drill", len(incidents))]
	return names[site.Pick("drill variant", len(names))]
}

// drill gives the trainee their turn, and then runs the runbook on the same incident for the debrief.
func (b *batch) drill(cmd *cobra.Command, c choice) error {
	fixes, err := script.Read(c.scenario)
	if err != nil {
		return err
	}
	drill := &training.Drill{Prose: prose(cmd), Scenario: c.scenario, Variant: c.variant, Fixes: fixes}
	own := job{choice: c, seed: b.seed, backend: harness.Backend(b.backend), secret: true}
	b.epilogue = func(runs []report.Run) { drill.Debrief(runs[0], runs[1]) }
	if err := b.start(cmd, []job{own.showing(drill.Turn()), b.runbookTrial(c, fixes).showing(drill.Comparison())}); err != nil {
		return err
	}
	return exit.Error{Code: report.Report{Runs: b.runs[0]}.ExitCode(), Final: b.kept}
}

// drillCommands are those of a drill's shell.
func drillCommands() []*cobra.Command {
	command := func(name, short string) *cobra.Command {
		return &cobra.Command{
			Use:     name,
			Short:   "In a drill: " + short,
			Example: "  relapse " + name,
			Args:    cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error {
				return training.Ask(cmd.Context(), name, cmd.OutOrStdout())
			},
		}
	}
	return []*cobra.Command{
		command("hint", "get the next hint"),
		command("check", "see what is still broken"),
		command("solution", "see the cause and the runbook"),
	}
}
