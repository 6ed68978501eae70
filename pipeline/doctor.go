package pipeline

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/internal/plumbing/exit"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/journal"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/survey"
	"github.com/relapse-harness/relapse/pipeline/internal/watch"
)

//go:embed example-target.yaml
var exampleTarget string

type doctor struct {
	looking
	asJSON, example, watch bool
	interval               time.Duration
	listen                 string
}

func doctorCommand() *cobra.Command {
	var d doctor
	cmd := &cobra.Command{
		Use: "doctor", Short: "Diagnose a platform, and change nothing", Args: cobra.NoArgs,
		Long: `Diagnose a platform, and change nothing. With only a kubeconfig it checks the cluster. A target file,
or the GOVC_* and ETCDCTL_* variables, add the systems around it.

Exits 0 if it is healthy, 1 if there are findings, and otherwise 3 if a configured system could not be checked.`,
		Example: "  relapse doctor --context production\n  relapse doctor --example-target >target.yaml\n  relapse doctor --target target.yaml --watch",
		RunE:    d.run,
	}
	d.addFlags(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&d.asJSON, "json", false, "print one line of JSON")
	flags.BoolVar(&d.example, "example-target", false, "print an example of a target file")
	flags.BoolVar(&d.watch, "watch", false, "look again and again, print what changes, and serve Prometheus metrics")
	flags.DurationVar(&d.interval, "interval", 30*time.Second, "with --watch, the pause between two looks")
	flags.StringVar(&d.listen, "listen", "127.0.0.1:9733", "with --watch, the `address` of /metrics")
	return cmd
}

func (d *doctor) run(cmd *cobra.Command, _ []string) error {
	out := cmd.OutOrStdout()
	switch {
	case d.example:
		_, err := io.WriteString(out, exampleTarget)
		return err
	case !d.watch && (cmd.Flags().Changed("interval") || cmd.Flags().Changed("listen")):
		return errors.New("--interval and --listen need --watch")
	case d.interval < time.Second:
		return errors.New("--interval must be 1s or more")
	}
	systems, err := d.open()
	if err != nil {
		return err
	}
	show := func(s survey.Survey) error {
		if d.asJSON {
			return errors.Join(s.WriteJSON(out), survey.Publish(s.Diagnoses...))
		}
		if d.watch {
			fmt.Fprintf(out, "\n%s\n", time.Now().Format(time.RFC3339))
		}
		s.Print(out, true)
		return survey.Publish(s.Diagnoses...)
	}
	look := func(ctx context.Context) survey.Survey {
		return survey.Take(ctx, systems, append(slices.Clip(survey.Detectors), plan.Detector{System: "journal", Detect: unfinishedHeal}), d.limit)
	}
	if d.watch {
		return watch.Run(cmd.Context(), cmd.ErrOrStderr(), d.listen, d.interval, look, show)
	}
	s := look(cmd.Context())
	switch err := show(s); {
	case err != nil:
		return err
	case len(s.Diagnoses) > 0:
		return exit.With(exit.Failed)
	case s.Incomplete():
		return exit.With(exit.Inconclusive)
	}
	return nil
}

// unfinishedHeal finds what no detector can: a driver at zero or a webhook at Ignore that a killed heal left so.
func unfinishedHeal(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	store := journal.Open(v.Systems, nil)
	if err := store.Load(ctx); err != nil || store.Open == nil {
		return nil, cmp.Or(err, store.Unread)
	}
	open := store.Open
	evidence := fmt.Sprintf("a heal began at %s, and has got as far as %q", open.Began.Format(time.RFC3339), open.Plan.Steps[open.Step].Name)
	return []plan.Diagnosis{plan.Escalate(format.HealUnfinished, open.Plan.Findings[0].Subject, evidence, "unless it is still running, heal again to finish it",
		"relapse heal --allow disruptive").Affecting(open.Plan.Affected)}, nil
}
