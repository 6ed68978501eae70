package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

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
