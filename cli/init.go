package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/cli/starter"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

func initCommand() *cobra.Command {
	options := starter.Options{Folder: "."}
	cmd := &cobra.Command{
		Use: "init [FOLDER]", Short: "Write a relapse.yaml, a site file and a CI workflow for a folder of runbooks",
		Long: `Look for scripts and playbooks in a folder, guess which incident each is for, and write a relapse.yaml, a site file
and a CI workflow. The workflow goes to the top of the folder's Git repository. No runbook is run, and no file is overwritten.`,
		Example: "  relapse init\n  relapse init runbooks --ci gitlab",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				options.Folder = args[0]
			}
			result, err := starter.Write(options)
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			for _, runbook := range result.Runbooks {
				guess := "no scenario yet"
				if runbook.Scenario != "" {
					guess = fmt.Sprintf("%s (%s: %s)", runbook.Scenario, runbook.Certainty, runbook.Why)
				}
				fmt.Fprintf(out, "found  %s, for %s\n", text.Line(runbook.Path), text.Line(guess))
			}
			for _, path := range result.Kept {
				fmt.Fprintf(out, "kept   %s, which was there already\n", text.Line(path))
			}
			for _, path := range result.Written {
				fmt.Fprintln(out, "wrote ", text.Line(path))
			}
			fmt.Fprintln(out,
				"\nCheck relapse.yaml, and put your names in the site file. Then run this in their folder, and commit the baseline:")
			fmt.Fprintln(out, "  relapse gate --update")
			fmt.Fprintln(out, "In your CI system, set the secret RELAPSE_SOURCE to relapse's Git URL, and the variable RELAPSE_COMMIT to its commit.")
			return nil
		},
	}
	cmd.Flags().StringVar(&options.CI, "ci", "github", "the CI system: github or gitlab")
	return cmd
}
