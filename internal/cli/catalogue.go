package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/judge/script"
)

func variantNames(s harness.Scenario) (names []string) {
	for _, v := range s.Variants {
		names = append(names, v.Name)
	}
	return names
}

func completeScenario(_ *cobra.Command, _ []string, typed string) (names []string, _ cobra.ShellCompDirective) {
	known, err := localCatalogue()
	if err != nil || strings.HasPrefix(typed, ".") || filepath.IsAbs(typed) {
		return []string{"yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt
	}
	for _, s := range known {
		names = append(names, s.Name+"\t"+s.Summary)
		for _, v := range s.Variants {
			if strings.HasPrefix(typed, s.Name+"/") {
				names = append(names, s.Name+"/"+v.Name+"\t"+v.Summary)
			}
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func listCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "list", Short: "List the scenarios", Example: "  relapse list\n  relapse list --json", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			type entry struct {
				Name     string   `json:"name"`
				Variants []string `json:"variants"`
				Summary  string   `json:"summary"`
			}
			var entries []entry
			table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
			known, err := localCatalogue()
			if err != nil {
				return err
			}
			for _, s := range known {
				entries = append(entries, entry{s.Name, variantNames(s), s.Summary})
			}
			if asJSON {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(entries)
			}
			for _, e := range entries {
				fmt.Fprintf(table, "%s\t%s\n\tvariants: %s\n", e.Name, e.Summary, strings.Join(e.Variants, ", "))
			}
			return table.Flush()
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON; each scenario's first variant is its default")
	return cmd
}

func describeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "describe NAME[/VARIANT] | FILE.yaml", Short: "Show a scenario's variants, checks, invariants and wrong fixes",
		Example: "  relapse describe cns-flood\n  relapse describe dead-webhook/deadlock",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: completeScenario,
		RunE: func(cmd *cobra.Command, args []string) error {
			selected, err := selection{}.one(args[0])
			if err != nil {
				return err
			}
			return describe(cmd.OutOrStdout(), selected)
		},
	}
}

func describe(out io.Writer, c choice) error {
	scripts, err := script.Read(c.scenario)
	if err != nil {
		return err
	}
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "%s: %s\n\n%s\n", c.scenario.Name, c.scenario.Summary, c.scenario.Lesson)
	if c.scenario.Source != "" {
		fmt.Fprintf(w, "\nReported in %s\n", c.scenario.Source)
	}
	fmt.Fprintln(w, "\nVariants:")
	for _, v := range c.scenario.Variants {
		fmt.Fprintf(w, "  %s\t%s\n", v.Name, v.Summary)
	}
	incident := c.variant.Build(0)
	if incident.Expected != nil {
		fmt.Fprintf(w, "\nCause and subject (%s):\n", c.variant.Name)
		for _, f := range incident.Expected() {
			subject := cmp.Or(f.Subject, f.Cause.Subject())
			if f.Escalate {
				subject += "; to be escalated"
			}
			fmt.Fprintf(w, "  %s\t%s\n", f.Cause, subject)
		}
	}
	fmt.Fprintln(w, "\nRecovered when:")
	for _, check := range incident.Checks {
		fmt.Fprintf(w, "  %s\n", check.Name)
	}
	fmt.Fprintln(w, "\nSafe only if:")
	for _, invariant := range incident.Invariants {
		fmt.Fprintf(w, "  %s\n", invariant.Name)
	}
	fmt.Fprintln(w, "\nFixes that verify tries:")
	for _, fix := range scripts.Fixes {
		fmt.Fprintf(w, "  %s\t%s\t%s\n", fix.Path, fix.Variant, fix.Reason)
	}
	return w.Flush()
}
