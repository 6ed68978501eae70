package pipeline

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/relapse-harness/relapse/internal/capture"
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
	listen, from                      string
}

func doctorCommand() *cobra.Command {
	var d doctor
	cmd := &cobra.Command{
		Use: "doctor", Short: "Diagnose a platform, and change nothing", Args: cobra.NoArgs,
		Long: `Diagnose a platform, and change nothing. With only a kubeconfig it checks the cluster. A target file,
or the GOVC_* and ETCDCTL_* variables, add the systems around it. With --from it reads a capture in place of a cluster.

It exits 1 if the platform has a finding, otherwise 3 if a configured system could not be checked, and otherwise 0.
Trouble in a tenant's own workload is listed apart, and changes the exit code only with --workloads.`,
		Example: `  relapse doctor --context production
  relapse doctor --from must-gather.tar.gz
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
	flags.StringVar(&d.from, "from", "", "diagnose the capture, must-gather, support bundle or cluster-info dump at `path`")
	for _, live := range []string{"target", "kubeconfig", "context", "watch"} {
		cmd.MarkFlagsMutuallyExclusive("from", live)
	}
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
	systems, err := d.openSource(cmd)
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

func (d *doctor) openSource(cmd *cobra.Command) (*access.Systems, error) {
	if !cmd.Flags().Changed("from") || d.limit <= 0 {
		return d.open()
	}
	if d.from == "" {
		return nil, errors.New("--from needs a path")
	}
	// A capture stays in memory, and the default would let as much garbage gather beside it.
	debug.SetGCPercent(50)
	saved, err := capture.Read(cmd.Context(), d.from, capture.Options{Logs: true, Skip: hasNoEvidence})
	if err != nil {
		return nil, err
	}
	return access.ForCapture(d.from, saved), nil
}

// hasNoEvidence names the large kinds of a must-gather that say nothing of health.
func hasNoEvidence(resource schema.GroupResource) bool {
	return resource.Group == "apiserver.openshift.io" || resource.Group == "image.openshift.io" || resource.Group == "template.openshift.io"
}

func (d *doctor) survey(ctx context.Context, systems *access.Systems) survey.Survey {
	s := survey.Study(ctx, systems, rules.All(), d.limit, survey.AllChanges)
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
