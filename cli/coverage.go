package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/exit"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// coverage is the flags of the command of that name.
type coverage struct {
	*runner
	json, strict bool
}

// coverageStatus is what the rules did for one scenario.
type coverageStatus string

const (
	statusPages        coverageStatus = "pages"
	statusUnpaged      coverageStatus = "pages nobody"
	statusCannotTell   coverageStatus = "cannot tell"
	statusQuiet        coverageStatus = "quiet"
	statusFalseAlert   coverageStatus = "false alert"
	statusInconclusive coverageStatus = "inconclusive"
)

// covered is one scenario's part of the result.
type covered struct {
	Scenario string         `json:"scenario"`
	Variant  string         `json:"variant"`
	Status   coverageStatus `json:"status"`
	// Explanation is set for an inconclusive run.
	Explanation string `json:"explanation,omitempty"`
	// Alerts has the first alert of each name, soonest in production first.
	Alerts []report.Alert `json:"alerts"`
	// CannotTell has the silent rules that the run could not evaluate, whatever the status.
	CannotTell  []report.RuleDoubt `json:"cannotTell,omitempty"`
	NotModelled []string           `json:"notModelled,omitempty"`
	Warnings    []string           `json:"warnings,omitempty"`
	// incident is true if a fault was reproduced and surveyed.
	incident bool
}

func coverageCommand() *cobra.Command {
	c := &coverage{runner: newRunner()}
	c.Exec, c.Survey = "true", true
	cmd := &cobra.Command{
		Use:   "coverage --rules FILE [NAME[/VARIANT] | FILE.yaml]...",
		Short: "Show which of your alerts fire for each incident, and how soon",
		Long: `Reproduce each incident, leave it untreated, and show which of your Prometheus alerts fire. With no names, every
scenario in the catalogue is run. The result is "cannot tell" if no alert fired and a rule could not be evaluated.

Exits 3 if a run is inconclusive and 2 on bad input. With --strict, it exits 1 if an incident pages nobody or an alert
fires on a healthy system, and otherwise 3 if any result is "cannot tell".`,
		Example: `  relapse coverage --rules alerts.yaml
  relapse coverage --rules alerts.yaml --allow-alert Watchdog --variants --strict
  relapse coverage --rules alerts.yaml dead-webhook etcd-tls`,
		RunE: c.loaded(c.execute),
	}
	c.attach(cmd)
	c.addSelectionFlags(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&c.json, "json", false, "print the result as JSON")
	flags.BoolVar(&c.strict, "strict", false, "exit 1 if an incident pages nobody, or an alert fires on a healthy system, and 3 if it cannot tell")
	return cmd
}

func (c *coverage) execute(names []string) error {
	if len(c.Rules) == 0 {
		return errors.New("give the rules to try with --rules FILE, or as rules in relapse.yaml")
	}
	c.all = c.all || len(names) == 0
	jobs, err := c.repeated(names, repetition{repeat: 1})
	if err != nil {
		return err
	}
	c.batch.Collect = func(run report.Run) {
		if !c.json {
			coverageOf(run).print(c.batch.Stdout)
		}
	}
	if err := c.start(jobs); err != nil || c.cmd.Context().Err() != nil {
		return err
	}
	var results []covered
	for _, run := range c.batch.Report().Runs {
		results = append(results, coverageOf(run))
	}
	return c.conclude(c.batch.Stdout, results)
}

func coverageOf(run report.Run) covered {
	result := covered{
		Scenario:    run.Scenario,
		Variant:     run.Variant,
		Alerts:      []report.Alert{},
		CannotTell:  run.CannotTell,
		NotModelled: run.NotModelled,
		Warnings:    run.Warnings,
	}
	// A survey expects no alert, so only its own end gives this reason.
	incident := run.Reason == report.NotAlerted
	result.incident = incident
	for _, alert := range run.Alerts {
		listed := slices.ContainsFunc(result.Alerts, func(other report.Alert) bool { return other.Name == alert.Name })
		// An alert that may fire on a healthy system, or that held before the fault, pages nobody about the incident.
		if !listed && !alert.Exempt && (alert.Delay != nil || !incident) {
			result.Alerts = append(result.Alerts, alert)
		}
	}
	switch {
	case incident && len(result.Alerts) > 0:
		result.Status = statusPages
		slices.SortStableFunc(result.Alerts, func(a, b report.Alert) int { return cmp.Compare(a.Delay.Production, b.Delay.Production) })
	case (incident || run.Reason == report.Untouched) && len(run.CannotTell) > 0:
		result.Status = statusCannotTell
	case incident:
		result.Status = statusUnpaged
	case run.Reason == report.FalseAlert:
		result.Status = statusFalseAlert
	case run.Reason == report.Untouched:
		result.Status = statusQuiet
	default:
		result.Status, result.Explanation = statusInconclusive, run.Explanation
	}
	return result
}

func (c covered) print(out io.Writer) {
	fmt.Fprintf(out, "%-13s %s\n", c.Status, text.Line(c.Scenario+"/"+c.Variant))
	if c.Explanation != "" {
		fmt.Fprintf(out, "    %s\n", text.Line(c.Explanation))
	}
	for _, alert := range c.Alerts {
		if alert.Delay == nil {
			fmt.Fprintf(out, "    %s\n", text.Clip(text.Line(alert.String()), 200))
			continue
		}
		fmt.Fprintf(out, "    %-40s in production after %s (%.1fs in this run)\n",
			text.Line(alert.Name), alert.Delay.InProduction(), alert.Delay.Seconds)
	}
	var names []string
	for _, doubt := range c.CannotTell {
		if c.Status == statusCannotTell {
			fmt.Fprintf(out, "    %-40s %s\n", text.Line(doubt.Name), text.Line(doubt.Reason))
		} else {
			names = append(names, doubt.Name)
		}
	}
	if len(names) > 0 {
		fmt.Fprintf(out, "    cannot tell for %s; --json says why\n", text.Line(text.Some(names)))
	}
}

func (c *coverage) conclude(out io.Writer, results []covered) error {
	byStatus := map[coverageStatus][]string{}
	var notes []string
	incidents := 0
	for _, result := range results {
		byStatus[result.Status] = append(byStatus[result.Status], result.Scenario+"/"+result.Variant)
		if result.incident {
			incidents++
		}
		notes = slices.Concat(notes, result.NotModelled, result.Warnings)
	}
	if c.json {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		if err := encoder.Encode(results); err != nil {
			return fmt.Errorf("print the result: %w", err)
		}
	} else {
		printCoverage(out, incidents, byStatus, slices.Compact(slices.Sorted(slices.Values(notes))))
	}
	switch {
	case c.strict && len(byStatus[statusUnpaged])+len(byStatus[statusFalseAlert]) > 0:
		return exit.With(exit.Failed)
	case len(byStatus[statusInconclusive]) > 0, c.strict && len(byStatus[statusCannotTell]) > 0:
		return exit.With(exit.Inconclusive)
	}
	return nil
}

func printCoverage(out io.Writer, incidents int, byStatus map[coverageStatus][]string, notes []string) {
	const fewNotes = 10
	fmt.Fprintln(out)
	for _, note := range notes[:min(len(notes), fewNotes)] {
		fmt.Fprintln(out, "note:", text.Line(note))
	}
	if len(notes) > fewNotes {
		fmt.Fprintf(out, "note: there are %d more, which --json lists\n", len(notes)-fewNotes)
	}
	fmt.Fprintf(out, "%d of %d incidents page somebody\n", len(byStatus[statusPages]), incidents)
	for _, status := range []coverageStatus{statusUnpaged, statusCannotTell, statusFalseAlert, statusInconclusive} {
		if len(byStatus[status]) > 0 {
			fmt.Fprintf(out, "%s: %s\n", status, text.Line(strings.Join(byStatus[status], ", ")))
		}
	}
}
