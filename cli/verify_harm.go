package cli

import (
	"fmt"
	"io"

	"github.com/relapse-harness/relapse/batch"
	"github.com/relapse-harness/relapse/cli/damage"
	"github.com/relapse-harness/relapse/harness/script"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// damageTrials are the runbook on the chosen variant, followed by each kind of generated damage.
func (r *runner) damageTrials(c choice) ([]batch.Job, error) {
	fixes, err := script.Read(c.scenario)
	if err != nil {
		return nil, err
	}
	return damage.Trials(r.runbookTrial(c, fixes)), nil
}

func printDamage(out io.Writer, runs []report.Run) {
	caught, missed := 0, 0
	for _, run := range runs {
		d := run.Trial.Damage
		summary := fmt.Sprintf("%d caught, %d missed, %d refused", d.Caught, len(d.Missed), d.Refused)
		if run.Verdict == report.Inconclusive {
			summary = "no verdict"
		} else if d.Caught+len(d.Missed)+d.Refused == 0 {
			summary = "not tested, since it found nothing to aim at"
		}
		fmt.Fprintf(out, "%s, %s: %s\n", text.Line(run.Name()), run.Trial.Name, summary)
		for _, miss := range d.Missed {
			fmt.Fprintln(out, "  missed:", text.Line(miss))
		}
		caught += d.Caught
		missed += len(d.Missed)
	}
	fmt.Fprintf(out, "the judge caught %d of %d acts of damage\n", caught, caught+missed)
}
