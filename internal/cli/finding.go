package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/pipeline/format"
)

// findingCommands write to RELAPSE_FINDINGS, so that a script need not quote JSON.
func findingCommands() []*cobra.Command {
	return []*cobra.Command{{
		Use: "escalate [CAUSE SUBJECT [EVIDENCE]...]", Short: "In a drill or a remediation: hand the incident to a person; with no cause, list them all",
		Example: "  relapse escalate\n  relapse escalate etcd-bad-keypair master/1 the key does not match",
		RunE:    func(cmd *cobra.Command, args []string) error { return publish(cmd, args, true) },
	}, {
		Use: "finding [CAUSE SUBJECT [EVIDENCE]...]", Short: "In a drill or a remediation: report a cause that you will repair yourself",
		Example: "  relapse finding cluster-dns-down kube-system/kube-dns it has no replicas",
		RunE:    func(cmd *cobra.Command, args []string) error { return publish(cmd, args, false) },
	}}
}

func publish(cmd *cobra.Command, args []string, escalate bool) error {
	if len(args) == 0 {
		table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
		fmt.Fprintf(table, "Give one of these: relapse %s CAUSE SUBJECT\n\nCAUSE\tSUBJECT\n", cmd.Name())
		for _, cause := range format.Causes() {
			fmt.Fprintf(table, "%s\t%s\n", cause, cause.Subject())
		}
		fmt.Fprintln(table, "TEAM/NAME\ta cause of your own, as its scenario file has it")
		return table.Flush()
	}
	cause, path := format.Cause(args[0]), os.Getenv("RELAPSE_FINDINGS")
	switch err := cause.Check(); {
	case err != nil:
		return err
	case len(args) == 1:
		return fmt.Errorf("give the subject too: %s", cmp.Or(cause.Subject(), "what has the fault"))
	case path == "":
		return errors.New("this command works only in a drill's shell or a remediation")
	}
	err := format.AppendFinding(path, format.Finding{Cause: cause, Subject: args[1], Evidence: strings.Join(args[2:], " "), Escalate: escalate})
	if err == nil && escalate {
		fmt.Fprintln(cmd.OutOrStdout(), "Escalated.")
	}
	return err
}
