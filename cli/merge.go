package cli

import (
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/batch"
	"github.com/relapse-harness/relapse/cli/config"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

func mergeCommand() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use: "merge REPORT...", Short: "Join the reports of all the shards of one run", Args: cobra.MinimumNArgs(1),
		Long: `Join the reports and logs of all the shards of one run. Each REPORT is a report.json, or its folder.

Exits 0 once they are joined, whatever their verdicts, and 2 if a shard is missing, incomplete, given twice or from another run.`,
		Example: "  relapse merge shard-* --out relapse-out\n  relapse compare baseline.json relapse-out",
		RunE: func(cmd *cobra.Command, paths []string) error {
			whole, err := batch.Merge(paths, out)
			if err != nil {
				return err
			}
			appendStepSummary(cmd, whole.Markdown())
			fmt.Fprintf(cmd.OutOrStdout(), "%s\nreport: %s\n", whole.Tally(), text.Line(filepath.Join(out, "report.html")))
			return nil
		},
	}
	cmd.Flags().StringVar(&out, "out", config.Defaults().Out, "the folder for the joined report")
	return cmd
}
