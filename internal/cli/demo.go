package cli

import (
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
	b := batch{parallel: 1, timeout: harness.DefaultTimeout, page: page{followLatest: true}}
	var auto bool
	var pace time.Duration
	cmd := &cobra.Command{
		Use:   "demo NAME[/VARIANT] | FILE.yaml",
		Short: "Show an incident to a room, one step at a time",
		Long: `Show the healthy system, the trigger, what users see, each step of the runbook with its reason, and the
tempting wrong fix. Every command is really run. Enter advances.`,
		Example:           "  relapse demo cns-flood --ui\n  relapse demo etcd-tls/bad-keypair --auto",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeScenario,
		RunE: func(cmd *cobra.Command, args []string) error {
			if pace <= 0 {
				return errors.New("--pace must be more than 0")
			}
			if !auto && !cmd.Flags().Changed("pace") {
				pace = 0
			}
			c, err := selection{}.one(args[0])
			if err != nil {
				return err
			}
			jobs, err := b.demo(prose(cmd), c, pace)
			if err != nil {
				return err
			}
			return b.run(cmd, jobs)
		},
	}
	b.addRunFlags(cmd)
	b.addPageFlags(cmd)
	b.isolation.addFlags(cmd)
	cmd.Flags().BoolVar(&auto, "auto", false, "advance without waiting for Enter")
	cmd.Flags().DurationVar(&pace, "pace", 4*time.Second, "with --auto, the pause at each step")
	return cmd
}

// demo is the runbook's run, and then the tempting wrong fix's on a new platform.
func (b *batch) demo(out terminal.Prose, c choice, pace time.Duration) ([]job, error) {
	fixes, err := script.Read(c.scenario)
	if err != nil {
		return nil, err
	}
	demo := training.Demo{Prose: out, Scenario: c.scenario, Variant: c.variant, Fixes: fixes, Pace: pace}
	jobs := []job{b.runbookTrial(c, fixes).showing(demo.Repair())}
	fix, found := demo.Tempting()
	if found {
		variant, _ := c.scenario.Variant(fix.Variant) // Read has checked it.
		jobs = append(jobs, b.trial(c.scenario, script.FixTrial(fix, variant)).showing(demo.Mistake(fix)))
	}
	b.epilogue = func([]report.Run) { demo.Close() }
	return jobs, nil
}

func prose(cmd *cobra.Command) terminal.Prose {
	return terminal.Prose{Style: terminal.Detect(os.Stdout), Out: cmd.OutOrStdout()}
}

func (b *batch) runbookTrial(c choice, fixes harness.Fixes) job {
	return b.trial(c.scenario, script.RunbookTrial(fixes, c.variant, harness.Site{Seed: b.seed}))
}

// showing is the job with a demo's or a drill's part in it.
func (j job) showing(part training.Part) job {
	j.introduce, j.hooks, j.annotate = part.Introduce, part.Hooks, part.Annotate
	return j
}
