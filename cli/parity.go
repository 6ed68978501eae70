package cli

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/batch"
	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/script"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/exit"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

func parityCommand() *cobra.Command {
	r := newRunner()
	r.Backend = harness.Kind
	cmd := &cobra.Command{
		Use:   "parity [NAME[/VARIANT]]...",
		Short: "Check that the two backends give the same verdict and the same error",
		Long: `Run relapse heal, the runbook and one wrong fix on both backends, and compare the verdicts and the incident's error.

Exits 0 if they agree and are right, 1 if not, and 3 if any run is inconclusive.`,
		Example: "  relapse parity etcd-tls --node-image localhost/relapse-node:v1.34.3",
		RunE: r.loaded(func(args []string) error {
			jobs, err := r.each(args, r.parityTrials)
			if err != nil {
				return err
			}
			if r.cmd.Flags().Changed("shard") {
				return errors.New("--shard would part the runs that parity compares")
			}
			err = r.run(jobs)
			runs := r.batch.Report().Runs
			if len(runs) != len(jobs) {
				return err
			}
			agree := printParity(r.batch.Stdout, runs)
			if err == nil && !agree {
				return exit.With(exit.Failed)
			}
			return err
		}),
	}
	r.attach(cmd)
	r.addShardFlag()
	cmd.Flags().BoolVar(&r.all, "all", false, "compare every scenario's default variant")
	return cmd
}

// parityTrials are the pipeline, the runbook and the variant's first wrong fix, each on both backends.
func (r *runner) parityTrials(c choice) (jobs []batch.Job, err error) {
	c.pinned = true
	all, err := r.trials(c)
	if err != nil {
		return nil, err
	}
	// The pipeline escalates what needs a person, even where the runbook is that person's repair.
	treated, _ := script.Expectations(c.variant, harness.Site{Seed: r.Seed})
	pipeline := report.Trial{Name: "pipeline", Expected: treated}
	all[0] = r.trial(c.scenario, script.Trial{Trial: pipeline, Command: harness.DefaultExec, Variant: c.variant})
	for _, onKind := range all[:min(len(all), 3)] {
		embedded := onKind
		embedded.Backend, embedded.NodeImage = harness.Embedded, ""
		jobs = append(jobs, embedded, onKind)
	}
	return jobs, nil
}

// incidental is what differs between any two runs: identifiers, and the number of a release.
var incidental = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|opId: "\w+"|-r\d+`)

func printParity(out io.Writer, runs []report.Run) (agree bool) {
	agree = true
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "\nSCENARIO\tREMEDIATION\tEMBEDDED\tKIND\tSIGNATURE")
	for pair := range slices.Chunk(runs, 2) {
		embedded, kind, signature := pair[0], pair[1], "same"
		if incidental.ReplaceAllString(embedded.Symptom, "") != incidental.ReplaceAllString(kind.Symptom, "") {
			signature = fmt.Sprintf("DIFFERS: %s | %s", text.Line(embedded.Symptom), text.Line(kind.Symptom))
		}
		agree = agree && signature == "same" && embedded.Reason == kind.Reason
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", embedded.Name(), embedded.Trial.Name, embedded.Reason, kind.Reason, signature)
	}
	_ = w.Flush()
	return agree
}
