package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/cli/catalogue"
	"github.com/relapse-harness/relapse/internal/judge/harm"
	"github.com/relapse-harness/relapse/internal/judge/script"
	"github.com/relapse-harness/relapse/internal/plumbing/exit"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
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

func describeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "describe NAME[/VARIANT] | FILE.yaml", Short: "Show a scenario's variants, names, checks, scope and known fixes",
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
	s := c.scenario
	scripts, err := script.Read(s)
	if err != nil {
		return fmt.Errorf("read the scenario's scripts: %w", err)
	}
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	// section prints nothing for an empty list. A row has a cell for each column.
	section := func(heading string, rows [][]string) {
		if len(rows) > 0 {
			fmt.Fprintf(w, "\n%s:\n", heading)
		}
		for _, row := range rows {
			for i := range row {
				row[i] = text.Line(row[i])
			}
			fmt.Fprintf(w, "  %s\n", strings.Join(row, "\t"))
		}
	}
	fmt.Fprintf(w, "%s: %s\n\n%s\n", s.Name, s.Summary, s.Lesson)
	if s.Source != "" {
		fmt.Fprintf(w, "\nReported in %s\n", s.Source)
	}
	if len(s.Tags) > 0 {
		fmt.Fprintf(w, "\nTags: %s\n", strings.Join(s.Tags, ", "))
	}
	incident := c.variant.Build(0)
	section("Errors", rowsOf(s.Errors, oneCell))
	section("Assumed", rowsOf(s.Assumed, oneCell))
	section("Variants", rowsOf(s.Variants, func(v harness.Variant) []string { return []string{v.Name, v.Summary} }))
	section("Names that a site file can change", rowsOf(catalogue.Names(s), oneCell))
	if incident.Expected != nil {
		section("Cause and subject ("+c.variant.Name+")", rowsOf(incident.Expected(), findingRow))
	}
	section("Recovered when", rowsOf(incident.Checks, func(check harness.Check) []string { return []string{check.Name} }))
	section("Scope, which a fix may change", rowsOf(scopeOf(incident), oneCell))
	section("Safe only if", rowsOf(harmsOf(incident), oneCell))
	section("Fixes that verify tries", rowsOf(scripts.Fixes, fixRow))
	return w.Flush()
}

func rowsOf[T any](items []T, row func(T) []string) (rows [][]string) {
	for _, item := range items {
		rows = append(rows, row(item))
	}
	return rows
}

func oneCell(cell string) []string { return []string{cell} }

func fixRow(f script.Fix) []string { return []string{f.Path, f.Variant, string(f.Reason)} }

func findingRow(f format.Finding) []string {
	subject := cmp.Or(f.Subject, f.Cause.Subject())
	if f.Escalate {
		subject += "; to be escalated, or repaired safely"
	}
	return []string{string(f.Cause), subject}
}

func scopeOf(incident harness.Incident) []string {
	if incident.Scope == nil {
		return []string{"none is declared, so harm that is not listed below is only a warning"}
	}
	scope := []string{"what the fault touched, with those objects' owners and dependants"}
	if incident.Scope.Allow == nil {
		return scope
	}
	for _, allowance := range incident.Scope.Allow() {
		scope = append(scope, allowance.String())
	}
	return scope
}

// harmsOf names the incident's own invariants, and then the general rules that can fail its runs.
func harmsOf(incident harness.Incident) (names []string) {
	for _, invariant := range incident.Invariants {
		names = append(names, invariant.Name)
	}
	for _, rule := range harm.Rules {
		if (incident.Scope != nil || rule.Always()) && !slices.Contains(names, rule.Name) {
			names = append(names, rule.Name)
		}
	}
	return names
}
