package cli

import (
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

// printRates gives each variant's pass rate. An inconclusive run says nothing about the remediation, and so is counted apart.
func printRates(out io.Writer, runs []report.Run) {
	var names []string
	byName := map[string]report.Report{}
	for _, run := range runs {
		own, known := byName[run.Name()]
		if !known {
			names = append(names, run.Name())
		}
		own.Runs = append(own.Runs, run)
		byName[run.Name()] = own
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nSCENARIO\tPASS RATE\tINCONCLUSIVE")
	for _, name := range names {
		own := byName[name]
		passed := own.Count(report.Pass)
		judged := passed + own.Count(report.Fail)
		rate := "no run was judged"
		if judged > 0 {
			// Rounding down keeps 100% for a remediation that never failed.
			rate = fmt.Sprintf("%d/%d (%d%%)", passed, judged, 100*passed/judged)
		}
		fmt.Fprintf(table, "%s\t%s\t%d\n", name, rate, own.Count(report.Inconclusive))
	}
	_ = table.Flush()
}
