package harness

import (
	"fmt"
	"slices"
	"time"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// collectActions adds the records that are new to the result.
func (r *run) collectActions() {
	records, _ := r.platform.Records() // The guard reports a failure to read them.
	r.mu.Lock()
	var fresh []report.Action
	for _, rec := range records[min(r.recordsSeen, len(records)):] {
		if !rec.Consequence {
			fresh = append(fresh, report.Action{At: rec.At.UTC(), System: string(rec.System), Summary: rec.Summary, Denied: rec.Denied, Bookkeeping: rec.Bookkeeping()})
		}
	}
	r.recordsSeen = max(r.recordsSeen, len(records))
	r.result.Actions = append(r.result.Actions, fresh...)
	r.mu.Unlock()
	for _, action := range fresh {
		r.emit(report.Event{Action: &action})
	}
}

// collectFindings reads the findings file again, scores it, and returns all that it holds.
func (r *run) collectFindings() []format.Finding {
	r.reading.Lock()
	defer r.reading.Unlock()
	findings, problems := r.remediation.Findings()
	score := report.ScoreFindings(r.facts.expected, findings)
	r.mu.Lock()
	fresh := findings[min(len(r.result.Findings), len(findings)):]
	r.result.Findings, r.result.Warnings, r.result.Score = findings, problems, score
	if len(score.Missed) > 0 {
		r.result.Timing.Detect = nil
	} else if len(score.Right) > 0 && r.result.Timing.Detect == nil {
		r.result.Timing.Detect = r.sinceStart(time.Now())
	}
	r.mu.Unlock()
	for _, finding := range fresh {
		r.emit(report.Event{Finding: &finding})
	}
	return findings
}

func (r *run) sinceStart(t time.Time) *float64 {
	return new(report.Seconds(max(t.Sub(r.remediation.Started), 0)))
}

// noteTiming adds the times that are known only with the verdict.
func (r *run) noteTiming() {
	changes := slices.DeleteFunc(slices.Clone(r.result.Actions), func(a report.Action) bool { return a.Denied || a.Bookkeeping })
	if len(changes) > 0 {
		r.result.Timing.FirstAction = r.sinceStart(slices.MinFunc(changes, func(a, b report.Action) int { return a.At.Compare(b.At) }).At)
	}
	if r.result.Reason == report.Recovered {
		r.result.Timing.Recovery = r.sinceStart(r.recoveredAt)
	}
}

// denials is the end of a failure's explanation, since a missing permission is the likeliest cause of one.
func denials(actions []report.Action) string {
	denied := slices.DeleteFunc(slices.Clone(actions), func(a report.Action) bool { return !a.Denied || a.System != "kubernetes" })
	if len(denied) == 0 {
		return ""
	}
	return fmt.Sprintf("; RBAC denied %d of its requests, the last being: %s", len(denied), denied[len(denied)-1].Summary)
}
