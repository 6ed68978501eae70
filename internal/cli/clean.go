package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/internal/client/engine"
	"github.com/relapse-harness/relapse/internal/plumbing/exit"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/rundir"
)

func cleanCommand() *cobra.Command {
	return &cobra.Command{
		Use: "clean", Short: "Remove the folders and kind clusters that killed runs left behind", Args: cobra.NoArgs,
		Long:    "Remove the temporary folders and kind clusters of runs that were killed outright.\nRuns that are still going, and whatever relapse did not make, are left alone.",
		Example: "  relapse clean",
		RunE: func(cmd *cobra.Command, _ []string) error {
			var errs []error
			count := 0
			removed := func(what string, err error) {
				if errs = append(errs, err); err == nil {
					count++
					fmt.Fprintln(cmd.OutOrStdout(), "removed", text.Line(what))
				}
			}
			if e, err := engine.Find(cmd.Context()); err != nil {
				fmt.Fprintln(cmd.OutOrStdout(), "no container engine answers, so no kind cluster was looked for")
			} else {
				clusters, err := e.Clusters(cmd.Context())
				errs = append(errs, err)
				for _, c := range clusters {
					if !rundir.Live(c.Folder) {
						removed("cluster "+c.Name, e.Remove(cmd.Context(), c.Name))
					}
				}
			}
			for _, dir := range slices.DeleteFunc(rundir.All(), rundir.Live) {
				removed(dir, os.RemoveAll(dir))
			}
			if err := errors.Join(errs...); err != nil {
				return exit.Error{Code: exit.Failed, Err: err}
			}
			if count == 0 {
				fmt.Fprintln(cmd.OutOrStdout(), "nothing to remove")
			}
			return nil
		},
	}
}
