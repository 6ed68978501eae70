package batch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Merge joins the reports and the logs of all the shards of one batch in a folder.
func Merge(paths []string, out string) (whole report.Report, err error) {
	shards := make([]report.Report, len(paths))
	for i, path := range paths {
		shards[i], err = report.Load(path)
		if err != nil {
			return whole, err
		}
		if text.SameFile(report.Path(path), filepath.Join(out, "report.json")) {
			return whole, fmt.Errorf("--out %s holds one of the shards, which would be lost", out)
		}
	}
	whole, err = report.Merge(paths, shards)
	if err != nil {
		return whole, err
	}
	if err := checkOut(out); err != nil {
		return whole, err
	}
	lock, err := lockFolder(out)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return whole, fmt.Errorf("a run is still writing to %s; give another --out", out)
	}
	if err != nil {
		return whole, err
	}
	defer lock.Close()
	for i, shard := range shards {
		if err := copyLogs(filepath.Dir(report.Path(paths[i])), out, shard.Runs); err != nil {
			return whole, fmt.Errorf("copy the logs of %s: %w", paths[i], err)
		}
	}
	if err := whole.Write(out); err != nil {
		return whole, fmt.Errorf("write the merged report: %w", err)
	}
	return whole, nil
}

// copyLogs brings along the logs that are there. A report cannot name a folder outside logs/.
func copyLogs(from, to string, runs []report.Run) error {
	for _, run := range runs {
		source, target := filepath.Join(from, run.Logs), filepath.Join(to, run.Logs)
		if filepath.Dir(run.Logs) != "logs" || !filepath.IsLocal(filepath.Base(run.Logs)) || text.SameFile(source, target) {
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
