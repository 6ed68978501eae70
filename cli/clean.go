package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/internal/client/engine"
	"github.com/relapse-harness/relapse/internal/plumbing/exit"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/rundir"
)

func cleanCommand() *cobra.Command {
	return &cobra.Command{
		Use: "clean", Short: "Remove the folders and kind clusters that killed runs left behind", Args: cobra.NoArgs,
		Long: `Remove the temporary folders and kind clusters of runs that were killed outright.
Runs that are still going, and whatever relapse did not make, are left alone.`,
		Example: "  relapse clean",
		RunE:    clean,
	}
}

func clean(cmd *cobra.Command, _ []string) error {
	var failures []error
	count := 0
	removed := func(what string, err error) {
		if err != nil {
			failures = append(failures, fmt.Errorf("remove %s: %w", what, err))
			return
		}
		count++
		fmt.Fprintln(cmd.OutOrStdout(), "removed", text.Line(what))
	}
	engines, err := engine.FindAll(cmd.Context())
	if err != nil {
		fmt.Fprintln(cmd.OutOrStdout(), "no container engine answers, so no kind cluster was looked for")
	}
	for _, e := range engines {
		clusters, err := e.Clusters(cmd.Context())
		if err != nil {
			failures = append(failures, fmt.Errorf("list the clusters in %s: %w", e, err))
		}
		for _, c := range clusters {
			// A run in another container can share the engine, and has a temporary folder of its own.
			elsewhere := !rundir.Is(c.Folder) && e.SeesFolder(cmd.Context(), c.Name)
			if !elsewhere && !rundir.Live(c.Folder) {
				removed("cluster "+c.Name, e.Remove(cmd.Context(), c.Name))
			}
		}
	}
	for _, dir := range rundir.All() {
		if !rundir.Live(dir) {
			removed(dir, os.RemoveAll(dir))
		}
	}
	if len(failures) > 0 {
		return exit.Error{Code: exit.Failed, Err: errors.Join(failures...)}
	}
	if count == 0 {
		fmt.Fprintln(cmd.OutOrStdout(), "nothing to remove")
	}
	return nil
}
