package cli

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/cli/terminal"
	"github.com/relapse-harness/relapse/internal/cli/training"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/judge/script"
)

func demoCommand() *cobra.Command {
	b := batch{parallel: 1, timeout: harness.DefaultTimeout}
	var auto bool
	var pace time.Duration
	cmd := &cobra.Command{
		Use: "demo NAME[/VARIANT] | FILE.yaml", Short: "Tell an incident's story, one step at a time", Args: cobra.ExactArgs(1), ValidArgsFunction: completeScenario,
		Long: `Show the healthy system, the trigger, what users see, each step of the runbook with its reason, and the
tempting wrong fix. Every command is really run. Enter advances.`,
		Example: "  relapse demo cns-flood --ui\n  relapse demo etcd-tls/bad-keypair --auto",
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := selection{}.one(args[0])
			if err != nil {
				return err
			}
			d := training.Demo{Prose: terminal.Prose{Style: terminal.Detect(os.Stdout), Out: cmd.OutOrStdout()}, Scenario: c.scenario, Variant: c.variant}
			if d.Scripts, err = script.Read(c.scenario); err != nil {
				return err
			} else if pace <= 0 {
				return errors.New("--pace must be more than 0")
			} else if auto || cmd.Flags().Changed("pace") {
				d.Pace = pace
			}
			treated, _ := expectations(c.variant.Build(harness.Site(b.seed)))
			story := b.trial(c.scenario, c.variant, d.Scripts.Runbook, report.Trial{Name: script.RunbookPath, Expected: treated})
			story.hooks, story.introduce = d.Story(), func(context.Context) { d.Open() }
			jobs := []job{story}
			if fix, found := d.Tempting(); found {
				variant, _ := c.scenario.Variant(fix.Variant)
				mistake := b.trial(c.scenario, variant, fix.Command, report.Trial{Name: fix.Path, Expected: fix.Reason})
				mistake.hooks, mistake.introduce = d.Mistake(fix), func(ctx context.Context) { d.Tempt(ctx, fix) }
				jobs = append(jobs, mistake)
			}
			b.epilogue = func([]report.Run) { d.Close() }
			return b.run(cmd, jobs)
		},
	}
	b.addRunFlags(cmd)
	b.addPageFlags(cmd)
	cmd.Flags().BoolVar(&auto, "auto", false, "advance without waiting for Enter")
	cmd.Flags().DurationVar(&pace, "pace", 4*time.Second, "with --auto, the pause at each step")
	return cmd
}
