package cli

import (
	"math/rand/v2"
	"strings"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/batch"
	"github.com/relapse-harness/relapse/cli/catalogue"
	"github.com/relapse-harness/relapse/cli/training"
	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/script"
	"github.com/relapse-harness/relapse/internal/judge/report"
)

func drillCommand() *cobra.Command {
	r := newTrainingRunner()
	var join bool
	cmd := &cobra.Command{
		Use:   "drill [NAME[/VARIANT] | FILE.yaml]",
		Short: "Get paged, and fix an incident by hand",
		Long: `Get paged with only the symptom, and a shell on the broken platform. Leaving the shell gives the verdict
and a debrief. With no name, the seed chooses the scenario and the variant, and they are kept secret.
The seed is random unless you give one.`,
		Example: "  relapse drill\n  relapse drill etcd-tls --ui\n  relapse drill --join      # in a second terminal",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if join {
				return training.Join(cmd.Context(), strings.Join(args, ""), cmd.OutOrStdout())
			}
			if err := r.load(); err != nil {
				return err
			}
			if len(args) == 0 {
				if !cmd.Flags().Changed("seed") {
					r.Seed = 1 + rand.Int64N(9999)
				}
				args = []string{surprise(r.known, harness.Site{Seed: r.Seed, Distribution: r.distribution}, r.Backend)}
			}
			c, err := r.one(args[0])
			if err != nil {
				return err
			}
			return r.drill(c)
		},
	}
	r.attach(cmd)
	r.addPageFlags()
	cmd.Flags().BoolVar(&join, "join", false, "open another shell on the drill that is running")
	return cmd
}

// surprise picks among the single incidents, which are those that have hints, and skips what the backend cannot run
// and what does not have the site's distribution.
func surprise(known catalogue.Catalogue, site harness.Site, backend harness.Backend) string {
	var incidents [][]string
	for _, s := range known {
		var names []string
		for _, v := range s.Variants {
			needs := v.Build(site).Needs
			runs := !needs.RealNodes
			if backend == harness.Kind {
				runs = needs.KindLacks() == ""
			}
			if runs && (site.Distribution == "" || site.Distribution == needs.Distribution()) {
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
func (r *runner) drill(c choice) error {
	fixes, err := script.Read(c.scenario)
	if err != nil {
		return err
	}
	drill := &training.Drill{Prose: prose(r.cmd), Scenario: c.scenario, Variant: c.variant, Fixes: fixes}
	r.closeWith(func(runs []report.Run) { drill.Debrief(runs[0], runs[1]) })
	if err := r.start([]batch.Job{drill.Turn(r.job(c)), drill.Comparison(r.runbookTrial(c, fixes))}); err != nil {
		return err
	}
	// Only the trainee's run counts.
	runs := r.batch.Report().Runs
	return r.batch.Exit(report.Report{Runs: runs[:min(len(runs), 1)]}.ExitCode())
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
