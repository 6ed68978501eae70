package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// checkOut makes the folder for reports, and proves that it can be written.
func checkOut(out string) error {
	if out == "" {
		return errors.New("--out is empty")
	}
	logs := filepath.Join(out, "logs")
	err := os.MkdirAll(logs, 0o755)
	if err == nil {
		err = errors.Join(writable(logs), writable(out))
	}
	if err != nil {
		return fmt.Errorf("--out %s cannot be written: %w", out, err)
	}
	return nil
}

func writable(dir string) error {
	probe, err := os.MkdirTemp(dir, ".probe")
	if err != nil {
		return err
	}
	return os.Remove(probe)
}

// clearLogs removes what an earlier run of the same name left.
func clearLogs(dir string) error {
	entries, _ := os.ReadDir(dir)
	var err error
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".log" {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

// appendStepSummary only warns of a failure, which says nothing about the remediation.
func appendStepSummary(cmd *cobra.Command, markdown string) {
	path := os.Getenv("GITHUB_STEP_SUMMARY")
	if path == "" {
		return
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err == nil {
		_, err = fmt.Fprintf(file, "\n%s", markdown)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		fmt.Fprintln(cmd.ErrOrStderr(), "relapse: GITHUB_STEP_SUMMARY:", text.Line(err.Error()))
	}
}
