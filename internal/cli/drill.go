package cli

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/exit"
	"github.com/relapse-harness/relapse/internal/report"
	"github.com/relapse-harness/relapse/internal/script"
	"github.com/relapse-harness/relapse/internal/terminal"
	"github.com/relapse-harness/relapse/internal/text"
	"github.com/relapse-harness/relapse/internal/training"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/scenarios"
)

func drillCommand() *cobra.Command {
	b := batch{parallel: 1, timeout: harness.DefaultTimeout}
	var join bool
	cmd := &cobra.Command{
		Use: "drill [NAME[/VARIANT]]", Short: "Get paged, and fix an incident by hand", Args: cobra.MaximumNArgs(1), ValidArgsFunction: completeScenario,
		Long: `Get paged with only the symptom, and a shell on the broken platform. Leaving the shell gives the verdict
and a debrief. With no name, the scenario, the variant and the seed are chosen at random and kept secret.`,
		Example: "  relapse drill\n  relapse drill etcd-tls --ui\n  relapse drill --join      # in a second terminal",
		RunE: func(cmd *cobra.Command, args []string) error {
			if join {
				return training.Join(cmd.Context(), strings.Join(args, ""), cmd.OutOrStdout())
			}
			if len(args) == 0 {
				if args = []string{surprise()}; !cmd.Flags().Changed("seed") {
					b.seed = 1 + rand.Int64N(9999)
				}
			}
			choices, err := selection{}.resolve(args)
			if err != nil {
				return err
			}
			return b.drill(cmd, choices[0])
		},
	}
	b.addRunFlags(cmd)
	b.addPageFlags(cmd)
	cmd.Flags().BoolVar(&join, "join", false, "open another shell on the drill that is running")
	return cmd
}

// surprise picks among the single incidents, which are those that have hints.
func surprise() string {
	incidents := slices.DeleteFunc(scenarios.All(), func(s harness.Scenario) bool { return len(s.Hints) == 0 })
	s := incidents[rand.N(len(incidents))]
	return s.Name + "/" + s.Variants[rand.N(len(s.Variants))].Name
}

func (b *batch) drill(cmd *cobra.Command, c choice) (err error) {
	d := &training.Drill{Prose: terminal.Prose{Style: terminal.Detect(os.Stdout), Out: cmd.OutOrStdout()}, Scenario: c.scenario, Variant: c.variant}
	if d.Scripts, err = script.Read(c.scenario); err != nil {
		return err
	}
	own := job{choice: c, seed: b.seed, backend: harness.Backend(b.backend), secret: true, hooks: d.Hooks(), introduce: func(context.Context) { d.Say("Setting up a platform, and breaking it…") }}
	treated, _ := expectations(c.variant.Build(harness.Site(b.seed)))
	runbook := b.trial(c.scenario, c.variant, d.Scripts.Runbook, report.Trial{Name: script.RunbookPath, Expected: treated})
	runbook.introduce = func(context.Context) { d.Aside("Running the runbook on the same incident, to compare…") }
	b.epilogue = func(runs []report.Run) { d.Debrief(runs[0], runs[1]) }
	if err := b.start(cmd, []job{own, runbook}); err != nil {
		return err
	}
	return exit.Error{Code: report.Report{Runs: b.runs[0]}.ExitCode(), Final: b.kept}
}

// deskCommands are those of a drill's shell.
func deskCommands() []*cobra.Command {
	asking := func(name, short string) *cobra.Command {
		return &cobra.Command{Use: name, Short: "In a drill: " + short, Args: cobra.NoArgs, Example: "  relapse " + name,
			RunE: func(cmd *cobra.Command, _ []string) error {
				return training.Ask(cmd.Context(), name, cmd.OutOrStdout())
			}}
	}
	return []*cobra.Command{
		asking("hint", "get the next hint"), asking("check", "see what is still broken"), asking("solution", "see the cause and the runbook"),
		{
			Use: "escalate [CAUSE SUBJECT [EVIDENCE]...]", Short: "In a drill or a remediation: hand the incident to a person; with no cause, list them all",
			Example: "  relapse escalate\n  relapse escalate etcd-bad-keypair master/1 the key does not match", RunE: escalate,
		},
	}
}

func escalate(cmd *cobra.Command, args []string) error {
	var causes []string
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "Give one of these: relapse escalate CAUSE SUBJECT\n\nCAUSE\tSUBJECT")
	for _, cause := range format.Causes() {
		causes = append(causes, string(cause))
		fmt.Fprintf(table, "%s\t%s\n", cause, cause.Subject())
	}
	switch path := os.Getenv("RELAPSE_FINDINGS"); {
	case len(args) == 0:
		return table.Flush()
	case !slices.Contains(causes, args[0]):
		return text.Unknown("cause", args[0], causes)
	case len(args) == 1:
		return fmt.Errorf("give the subject too: %s", format.Cause(args[0]).Subject())
	case path == "":
		return errors.New("this command works only in a drill's shell or a remediation")
	default:
		if err := format.AppendFinding(path, format.Finding{Cause: format.Cause(args[0]), Subject: args[1], Evidence: strings.Join(args[2:], " "), Escalate: true}); err != nil {
			return err
		}
	}
	fmt.Fprintln(cmd.OutOrStdout(), "Escalated.")
	return nil
}
