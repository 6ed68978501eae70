package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/internal/plumbing/exit"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

func searchCommand() *cobra.Command {
	return &cobra.Command{
		Use: "search TEXT...", Short: "Find the scenarios that have an error or a subject", Args: cobra.MinimumNArgs(1),
		Long: `Find the scenarios whose error shares words with TEXT, the closest first. Paste the error as it is: your own
names and addresses in it do no harm. Scenarios whose description has all the words of TEXT come after those.

Exits 0 if there is a match, and 1 if there is none.`,
		Example: "  relapse search 'Too many outstanding'\n  relapse search disruption budget",
		RunE: func(cmd *cobra.Command, args []string) error {
			known, err := localCatalogue()
			if err != nil {
				return err
			}
			matches := known.Search(strings.Join(args, " "))
			if len(matches) == 0 {
				return exit.Error{Code: exit.Failed, Err: errors.New("no scenario matches; relapse list shows them all")}
			}
			for _, match := range matches {
				fmt.Fprintf(cmd.OutOrStdout(), "%s: %s\n", match.Scenario.Name, match.Scenario.Summary)
				for _, message := range match.Errors {
					fmt.Fprintf(cmd.OutOrStdout(), "    %s\n", text.Line(message))
				}
			}
			return nil
		},
	}
}
