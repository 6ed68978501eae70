package harness

import (
	"github.com/relapse-harness/relapse/internal/report"
)

// collectActions adds the records that are new to the result.
func (r *run) collectActions() {
	records, _ := r.platform.Records() // The guard reports a failure to read them.
	r.mu.Lock()
	var fresh []report.Action
	for _, rec := range records[min(r.recordsSeen, len(records)):] {
		if !rec.Consequence {
			fresh = append(fresh, report.Action{At: rec.At.UTC(), System: string(rec.System), Summary: rec.Summary, Denied: rec.Denied})
		}
	}
	r.recordsSeen = max(r.recordsSeen, len(records))
	r.result.Actions = append(r.result.Actions, fresh...)
	r.mu.Unlock()
	for _, action := range fresh {
		r.emit(Event{Action: &action})
	}
}

// collectFindings reads the findings file again, and scores it.
func (r *run) collectFindings() {
	findings, problems := r.remediation.Findings()
	for _, finding := range findings[min(len(r.facts.findings), len(findings)):] {
		r.emit(Event{Finding: &finding})
	}
	r.facts.findings, r.result.Findings, r.result.Warnings = findings, findings, problems
	r.result.Score = report.ScoreFindings(r.facts.expected, findings)
}
