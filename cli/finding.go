package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/cli/training"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
)

const findingHelp = `CAUSE is the kind of fault. SUBJECT names the thing that has the fault, in the form that the cause asks for.
Any further words are your evidence. With no arguments, the command lists each cause and what its subject must be.`

// findingCommands write to RELAPSE_FINDINGS, so that a script need not quote JSON.
func findingCommands() []*cobra.Command {
	return []*cobra.Command{{
		Use:     "escalate [CAUSE SUBJECT [EVIDENCE]...]",
		Short:   "In a drill or a remediation: hand the incident to a person",
		Long:    "Report a cause that somebody else has to repair.\n\n" + findingHelp,
		Example: "  relapse escalate\n  relapse escalate etcd-bad-keypair master/1 the key does not match",
		RunE:    func(cmd *cobra.Command, args []string) error { return reportFinding(cmd, args, true) },
	}, {
		Use:     "finding [CAUSE SUBJECT [EVIDENCE]...]",
		Short:   "In a drill or a remediation: report a cause that you will repair yourself",
		Long:    "Report a cause that you will repair yourself.\n\n" + findingHelp,
		Example: "  relapse finding\n  relapse finding cluster-dns-down kube-system/kube-dns it has no replicas",
		RunE:    func(cmd *cobra.Command, args []string) error { return reportFinding(cmd, args, false) },
	}}
}

func reportFinding(cmd *cobra.Command, args []string, escalate bool) error {
	out := cmd.OutOrStdout()
	if len(args) == 0 {
		return listCauses(out, cmd.Name())
	}
	cause := format.Cause(args[0])
	if err := cause.Check(); err != nil {
		return err
	}
	subjectForm := cmp.Or(cause.Subject(), "the name of the thing that has the fault")
	if len(args) == 1 {
		return fmt.Errorf("give the subject too: %s", subjectForm)
	}
	path := os.Getenv("RELAPSE_FINDINGS")
	if path == "" {
		return errors.New("this command works only in a drill's shell or a remediation")
	}
	finding := format.Finding{Cause: cause, Subject: args[1], Evidence: strings.Join(args[2:], " "), Escalate: escalate}
	if err := format.AppendFinding(path, finding); err != nil {
		return fmt.Errorf("record the finding: %w", err)
	}
	if escalate {
		fmt.Fprintln(out, "Escalated.")
	}
	if training.InDrill() {
		fmt.Fprintf(out, "Noted, with the subject %s. For this cause the subject must be %s.\n", text.Word(finding.Subject), subjectForm)
	}
	return nil
}

func listCauses(out io.Writer, command string) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Choose a cause, and name the thing that has it: relapse %s CAUSE SUBJECT\n\nCAUSE\tSUBJECT\n", command)
	for _, cause := range format.Causes() {
		fmt.Fprintf(table, "%s\t%s\n", cause, cause.Subject())
	}
	fmt.Fprintln(table, "TEAM/NAME\ta cause of your own, as its scenario file has it")
	return table.Flush()
}
