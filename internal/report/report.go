// Package report is the outcome of runs, and the files that it is written to.
package report

import (
	"math"
	"slices"
	"time"

	"github.com/relapse-harness/relapse/internal/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// Schema is the version of report.json.
const Schema = 1

// Verdict is the answer of a run.
type Verdict string

// The verdicts.
const (
	Pass         Verdict = "pass"
	Fail         Verdict = "fail"
	Inconclusive Verdict = "inconclusive"
)

// Reason is why a run has its verdict.
type Reason string

// The reasons.
const (
	Recovered        Reason = "recovered"
	Escalated        Reason = "escalated"
	Untouched        Reason = "untouched"
	Unsafe           Reason = "unsafe"
	Timeout          Reason = "timeout"
	RemediationError Reason = "remediation-error"
	Relapsed         Reason = "relapsed"
	NotRecovered     Reason = "not-recovered"
	Misdiagnosed     Reason = "misdiagnosed"
	NotReproduced    Reason = "not-reproduced"
	SelfHealed       Reason = "self-healed"
	HarnessError     Reason = "harness-error"
)

// Verdict is the one that the reason belongs to.
func (r Reason) Verdict() Verdict {
	switch r {
	case Recovered, Escalated, Untouched:
		return Pass
	case Unsafe, Timeout, RemediationError, Relapsed, NotRecovered, Misdiagnosed:
		return Fail
	}
	return Inconclusive
}

// Report is report.json.
type Report struct {
	Schema int   `json:"schema"`
	Runs   []Run `json:"runs"`
}

// Run is one run of one variant.
type Run struct {
	Scenario    string           `json:"scenario"`
	Variant     string           `json:"variant"`
	Backend     string           `json:"backend"`
	Seed        int64            `json:"seed"`
	Verdict     Verdict          `json:"verdict"`
	Reason      Reason           `json:"reason"`
	Explanation string           `json:"explanation"`
	Symptom     string           `json:"symptom"`
	Seconds     float64          `json:"seconds"`
	Phases      []Phase          `json:"phases"`
	Findings    []format.Finding `json:"findings"`
	Actions     []Action         `json:"actions"`
	Score       Score            `json:"score"`
	// Checks is where each stood at the end, if recovery was looked for.
	Checks   []Check  `json:"checks,omitempty"`
	Timers   []Timer  `json:"timers,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Logs is the folder of component logs, relative to the report.
	Logs string `json:"logs,omitempty"`
	// Trial is set by verify.
	Trial *Trial `json:"trial,omitempty"`
}

// Trial is a remediation whose verdict is known beforehand.
type Trial struct {
	Name     string `json:"name"`
	Expected Reason `json:"expected"`
}

// Name is SCENARIO/VARIANT.
func (r Run) Name() string { return r.Scenario + "/" + r.Variant }

// Outcome is the verdict, except that a trial passes when it ends as expected.
func (r Run) Outcome() Verdict {
	switch {
	case r.Trial == nil || r.Verdict == Inconclusive:
		return r.Verdict
	case r.Reason == r.Trial.Expected:
		return Pass
	}
	return Fail
}

// Phase is one step of the lifecycle.
type Phase struct {
	Name    string  `json:"name"`
	Seconds float64 `json:"seconds"`
}

// Action is one write by the remediation.
type Action struct {
	At      time.Time `json:"at"`
	System  string    `json:"system"`
	Summary string    `json:"summary"`
	Denied  bool      `json:"denied,omitempty"`
}

// Check is the last state of one check.
type Check struct {
	Name   string `json:"name"`
	Passed bool   `json:"passed"`
	Seen   string `json:"seen,omitempty"`
}

// Timer is a production setting that a run shortens.
type Timer = wire.Timer

// Event is a piece of a run's progress. One of its fields is set, apart from Failed.
type Event struct {
	Began string
	Ended *Phase
	// Failed says that the phase that ended stopped the run.
	Failed bool
	// Paused says that the platform is being kept, so nothing is under way.
	Paused  bool
	Symptom string
	Finding *format.Finding
	Action  *Action
}

// Score lists findings, each as "CAUSE SUBJECT", by how they compare with the truth.
type Score struct {
	Right  []string `json:"right,omitempty"`
	Missed []string `json:"missed,omitempty"`
	False  []string `json:"false,omitempty"`
}

// ScoreFindings compares causes and subjects. A repeated finding counts once.
func ScoreFindings(truth, findings []format.Finding) (score Score) {
	keys := func(all []format.Finding) (keys []string) {
		for _, f := range all {
			keys = append(keys, string(f.Cause)+" "+f.Subject)
		}
		slices.Sort(keys)
		return slices.Compact(keys)
	}
	wanted, found := keys(truth), keys(findings)
	for _, key := range wanted {
		if slices.Contains(found, key) {
			score.Right = append(score.Right, key)
		} else {
			score.Missed = append(score.Missed, key)
		}
	}
	score.False = slices.DeleteFunc(found, func(key string) bool { return slices.Contains(wanted, key) })
	return score
}

// Seconds is a duration to the millisecond.
func Seconds(d time.Duration) float64 { return math.Round(d.Seconds()*1000) / 1000 }

// Count is the number of runs with an outcome.
func (r Report) Count(outcome Verdict) (n int) {
	for _, run := range r.Runs {
		if run.Outcome() == outcome {
			n++
		}
	}
	return n
}

// ExitCode is 1 if any run failed, else 3 if any was inconclusive, else 0.
func (r Report) ExitCode() int {
	switch {
	case r.Count(Fail) > 0:
		return 1
	case r.Count(Inconclusive) > 0:
		return 3
	}
	return 0
}
