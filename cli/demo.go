package cli

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/batch"
	"github.com/relapse-harness/relapse/batch/terminal"
	"github.com/relapse-harness/relapse/cli/training"
	"github.com/relapse-harness/relapse/harness/script"
	"github.com/relapse-harness/relapse/internal/judge/report"
)

func demoCommand() *cobra.Command {
	r := newTrainingRunner()
	var auto bool
	var pace time.Duration
	cmd := &cobra.Command{
		Use:   "demo NAME[/VARIANT] | FILE.yaml",
		Short: "Show an incident to a room, one step at a time",
		Long: `Show the healthy system, the trigger, what users see, each step of the runbook with its reason, and the
tempting wrong fix. Every command is really run. Enter advances.`,
		Example: "  relapse demo cns-flood --ui\n  relapse demo etcd-tls/bad-keypair --auto",
		Args:    cobra.ExactArgs(1),
		RunE: r.loaded(func(args []string) error {
			if pace <= 0 {
				return errors.New("--pace must be more than 0")
			}
			if !auto && !r.cmd.Flags().Changed("pace") {
				pace = 0
			}
			c, err := r.one(args[0])
			if err != nil {
				return err
			}
			jobs, err := r.demo(prose(r.cmd), c, pace)
			if err != nil {
				return err
			}
			return r.run(jobs)
		}),
	}
	r.attach(cmd)
	r.addPageFlags()
	cmd.Flags().BoolVar(&auto, "auto", false, "advance without waiting for Enter")
	cmd.Flags().DurationVar(&pace, "pace", 4*time.Second, "with --auto, the pause at each step")
	return cmd
}

// demo is the runbook's run, and then the tempting wrong fix's on a new platform.
func (r *runner) demo(out terminal.Prose, c choice, pace time.Duration) ([]batch.Job, error) {
	fixes, err := script.Read(c.scenario)
	if err != nil {
		return nil, err
	}
	demo := training.Demo{Prose: out, Scenario: c.scenario, Variant: c.variant, Fixes: fixes, Pace: pace}
	jobs := []batch.Job{demo.Repair(r.runbookTrial(c, fixes))}
	fix, found := demo.Tempting()
	if found {
		variant, _ := c.scenario.Variant(fix.Variant) // Read has checked it.
		jobs = append(jobs, demo.Mistake(r.trial(c.scenario, script.FixTrial(fix, variant)), fix))
	}
	r.closeWith(demo.Close)
	return jobs, nil
}

func prose(cmd *cobra.Command) terminal.Prose {
	return terminal.Prose{Style: terminal.Detect(os.Stdout), Out: cmd.OutOrStdout()}
}

// newTrainingRunner is for a demo or a drill, whose runs come one after the other.
func newTrainingRunner() *runner {
	r := newRunner()
	r.batch.InTurn, r.batch.Page.FollowLatest = true, true
	return r
}

// closeWith has the last word of a demo or a drill that was not interrupted.
func (r *runner) closeWith(speak func([]report.Run)) {
	r.batch.Summary = func(all report.Report) {
		if r.cmd.Context().Err() == nil {
			speak(all.Runs)
		}
	}
}
