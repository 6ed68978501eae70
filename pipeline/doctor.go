package pipeline

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/internal/plumbing/exit"
	"github.com/relapse-harness/relapse/internal/plumbing/rehearsal"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/rules"
	"github.com/relapse-harness/relapse/pipeline/internal/survey"
	"github.com/relapse-harness/relapse/pipeline/internal/watch"
)

//go:embed example-target.yaml
var exampleTarget string

type doctor struct {
	looking
	asJSON, example, watch, workloads bool
	interval                          time.Duration
	listen                            string
}

func doctorCommand() *cobra.Command {
	var d doctor
	cmd := &cobra.Command{
		Use: "doctor", Short: "Diagnose a platform, and change nothing", Args: cobra.NoArgs,
		Long: `Diagnose a platform, and change nothing. With only a kubeconfig it checks the cluster. A target file,
or the GOVC_* and ETCDCTL_* variables, add the systems around it.

It exits 1 if the platform has a finding, otherwise 3 if a configured system could not be checked, and otherwise 0.
Trouble in a tenant's own workload is listed apart, and changes the exit code only with --workloads.`,
		Example: `  relapse doctor --context production
  relapse doctor --example-target >target.yaml
  relapse doctor --target target.yaml --watch`,
		RunE: d.run,
	}
	d.addFlags(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&d.asJSON, "json", false, "print one line of JSON")
	flags.BoolVar(&d.workloads, "workloads", false, "also exit 1 for trouble in tenants' own workloads")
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
	look := func(ctx context.Context) survey.Survey { return d.survey(ctx, systems) }
	show := func(s survey.Survey) error { return d.show(out, s) }
	if d.watch {
		return watch.Run(cmd.Context(), cmd.ErrOrStderr(), d.listen, d.interval, look, show)
	}
	s := look(cmd.Context())
	if err := show(s); err != nil {
		return err
	}
	switch {
	case s.Failing(d.workloads):
		return exit.With(exit.Failed)
	case s.Incomplete():
		return exit.With(exit.Inconclusive)
	}
	return nil
}

func (d *doctor) survey(ctx context.Context, systems *access.Systems) survey.Survey {
	s := survey.Take(ctx, systems, rules.All(), d.limit)
	for i, diagnosis := range s.Diagnoses {
		s.Diagnoses[i].Rehearse = rehearsal.Scenarios(diagnosis.Cause())
	}
	return s
}

func (d *doctor) show(out io.Writer, s survey.Survey) error {
	if d.asJSON {
		return errors.Join(s.WriteJSON(out), survey.PublishLook(s.Diagnoses...))
	}
	if d.watch {
		fmt.Fprintf(out, "\n%s\n", time.Now().Format(time.RFC3339))
	}
	s.Print(out, true)
	return survey.PublishLook(s.Diagnoses...)
}
