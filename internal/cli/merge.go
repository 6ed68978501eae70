package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

func mergeCommand() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use: "merge REPORT...", Short: "Join the reports of all the shards of one run", Args: cobra.MinimumNArgs(1),
		Long: `Join the reports and logs of all the shards of one run. Each REPORT is a report.json, or its folder.

Exits 0 once they are joined, whatever their verdicts, and 2 if a shard is missing, incomplete, given twice or from another run.`,
		Example: "  relapse merge shard-* --out relapse-out\n  relapse compare baseline.json relapse-out",
		RunE:    func(cmd *cobra.Command, paths []string) error { return merge(cmd, paths, out) },
	}
	cmd.Flags().StringVar(&out, "out", "relapse-out", "the folder for the joined report")
	return cmd
}

func merge(cmd *cobra.Command, paths []string, out string) (err error) {
	shards := make([]report.Report, len(paths))
	for i, path := range paths {
		shards[i], err = report.Load(path)
		if err != nil {
			return err
		}
		if sameFile(report.Path(path), filepath.Join(out, "report.json")) {
			return fmt.Errorf("--out %s holds one of the shards, which would be lost", out)
		}
	}
	whole, err := report.Merge(paths, shards)
	if err != nil {
		return err
	}
	if err := checkOut(out); err != nil {
		return err
	}
	lock, err := lockFolder(out)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return fmt.Errorf("a run is still writing to %s; give another --out", out)
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	for i, shard := range shards {
		if err := copyLogs(filepath.Dir(report.Path(paths[i])), out, shard.Runs); err != nil {
			return fmt.Errorf("copy the logs of %s: %w", paths[i], err)
		}
	}
	if err := whole.Write(out); err != nil {
		return fmt.Errorf("write the merged report: %w", err)
	}
	appendStepSummary(cmd, whole.Markdown())
	fmt.Fprintf(cmd.OutOrStdout(), "%s\nreport: %s\n", whole.Tally(), text.Line(filepath.Join(out, "report.html")))
	return nil
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// copyLogs brings along the logs that are there. A report cannot name a folder outside logs/.
func copyLogs(from, to string, runs []report.Run) error {
	for _, run := range runs {
		source, target := filepath.Join(from, run.Logs), filepath.Join(to, run.Logs)
		if filepath.Dir(run.Logs) != "logs" || !filepath.IsLocal(filepath.Base(run.Logs)) || sameFile(source, target) {
			continue
		}
		if _, err := os.Stat(source); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := clearLogs(target); err != nil {
			return err
		}
		if err := os.CopyFS(target, os.DirFS(source)); err != nil {
			return err
		}
	}
	return nil
}
