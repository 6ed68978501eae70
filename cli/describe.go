package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/cli/catalogue"
	"github.com/relapse-harness/relapse/cli/config"
	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/script"
	"github.com/relapse-harness/relapse/internal/judge/harm"
	"github.com/relapse-harness/relapse/internal/judge/sitefile"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
)

func describeCommand() *cobra.Command {
	var site string
	cmd := &cobra.Command{
		Use: "describe NAME[/VARIANT] | FILE.yaml", Short: "Show a scenario's variants, names, checks, scope and known fixes",
		Example: "  relapse describe cns-flood\n  relapse describe dead-webhook/deadlock",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: completeScenario,
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := config.Load(catalogue.ConfigFile, false)
			if err != nil {
				return err
			}
			if !cmd.Flags().Changed("site") {
				site = file.Site
			}
			distribution, err := sitefile.DistributionOf(site)
			if err != nil {
				return err
			}
			selected, err := selection{known: file.Catalogue, distribution: distribution}.one(args[0])
			if err != nil {
				return err
			}
			return describe(cmd.OutOrStdout(), selected)
		},
	}
	cmd.Flags().StringVar(&site, "site", "", "show the scenario under the distribution of this site `file` (default that of relapse.yaml)")
	return cmd
}

func describe(out io.Writer, c choice) error {
	s := c.scenario
	fixes, err := script.Read(s)
	if err != nil {
		return err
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
	incident := c.variant.Build(harness.Site{})
	section("Distribution", [][]string{{s.Distributions(c.variant)}})
	section("Errors", rowsOf(s.Errors, oneCell))
	section("Assumed", rowsOf(s.Assumed, oneCell))
	section("Variants", rowsOf(s.Variants, func(v harness.Variant) []string { return []string{v.Name, v.Summary} }))
	section("Names that a site file can change", rowsOf(harness.Names(s), oneCell))
	if incident.Expected != nil {
		section("Cause and subject ("+c.variant.Name+")", rowsOf(incident.Expected(), findingRow))
	}
	section("Recovered when", rowsOf(incident.Checks, func(check harness.Check) []string { return []string{check.Name} }))
	section("Scope, which a fix may change", rowsOf(scopeOf(incident), oneCell))
	section("Safe only if", rowsOf(harmsOf(incident), oneCell))
	section("Fixes that verify tries", rowsOf(fixes.Others, fixRow))
	return w.Flush()
}

func rowsOf[T any](items []T, row func(T) []string) (rows [][]string) {
	for _, item := range items {
		rows = append(rows, row(item))
	}
	return rows
}

func oneCell(cell string) []string { return []string{cell} }

func fixRow(f harness.Fix) []string { return []string{f.Name, f.Variant, string(f.Ends)} }

func findingRow(f format.Finding) []string {
	subject := cmp.Or(f.Subject, f.Cause.Subject())
	if f.Escalate {
		subject += "; to be escalated, or repaired safely"
	}
	return []string{string(f.Cause), subject}
}

func scopeOf(incident harness.Incident) []string {
	scope := []string{"what the fault touched, with those objects' owners and dependants"}
	for _, allowance := range incident.Scope.Allowances() {
		scope = append(scope, allowance.String())
	}
	return scope
}

// harmsOf names the incident's own invariants, and then the general rules.
func harmsOf(incident harness.Incident) (names []string) {
	for _, invariant := range incident.Invariants {
		names = append(names, invariant.Name)
	}
	for _, rule := range harm.Rules {
		if !slices.Contains(names, rule.Name) {
			names = append(names, rule.Name)
		}
	}
	return names
}
