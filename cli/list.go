package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/cli/catalogue"
	"github.com/relapse-harness/relapse/harness"
)

func listCommand() *cobra.Command {
	var (
		asJSON bool
		tags   []string
	)
	cmd := &cobra.Command{
		Use: "list", Short: "List the scenarios, by family", Args: cobra.NoArgs,
		Example: "  relapse list\n  relapse list --tag etcd\n  relapse list --json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			known, err := localCatalogue()
			if err == nil && len(tags) > 0 {
				known, err = known.Tagged(tags...)
			}
			if err != nil {
				return err
			}
			if asJSON {
				return listAsJSON(cmd.OutOrStdout(), known)
			}
			listByFamily(cmd.OutOrStdout(), known)
			return nil
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON; each scenario's first variant is its default")
	cmd.Flags().StringSliceVar(&tags, "tag", nil, "list only the scenarios that have this `tag`; can be repeated")
	return cmd
}

func listAsJSON(out io.Writer, known catalogue.Catalogue) error {
	type entry struct {
		Name     string   `json:"name"`
		Variants []string `json:"variants"`
		Summary  string   `json:"summary"`
		Tags     []string `json:"tags,omitempty"`
	}
	var entries []entry
	for _, s := range known {
		entries = append(entries, entry{s.Name, variantNames(s), s.Summary, s.Tags})
	}
	return json.NewEncoder(out).Encode(entries)
}

func listByFamily(out io.Writer, known catalogue.Catalogue) {
	width := 0
	for _, s := range known {
		width = max(width, len(s.Name))
	}
	for i, family := range known.Families() {
		if i > 0 {
			fmt.Fprintln(out)
		}
		fmt.Fprintln(out, family.Name)
		for _, s := range family.Scenarios {
			fmt.Fprintf(out, "  %-*s  %s\n", width, s.Name, s.Summary)
			if len(s.Variants) > 1 {
				fmt.Fprintf(out, "  %-*s  variants: %s\n", width, "", someVariants(s))
			}
		}
	}
}

func someVariants(s harness.Scenario) string {
	const most = 10
	names := variantNames(s)
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most/2], ", "), len(names)-most/2)
}

func variantNames(s harness.Scenario) (names []string) {
	for _, v := range s.Variants {
		names = append(names, v.Name)
	}
	return names
}
