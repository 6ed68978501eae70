// Package report is the outcome of runs, and the files that it is written to.
package report

import (
	"fmt"
	"math"
	"time"

	"github.com/relapse-harness/relapse/internal/protocol/site"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// Schema is the version of report.json.
const Schema = 1

// Report is report.json.
type Report struct {
	Schema int    `json:"schema"`
	Shard  *Shard `json:"shard,omitempty"`
	// Planned is how many runs were to be done. There are fewer after an interrupt.
	Planned int   `json:"planned,omitempty"`
	Runs    []Run `json:"runs"`
	// Gate is set when the runs were compared with a baseline.
	Gate *Gate `json:"gate,omitempty"`
}

// Gate is the result of comparing a report with a baseline.
type Gate struct {
	// Verdict is Fail if anything got worse, and Inconclusive if a case could not be judged.
	Verdict Verdict `json:"verdict"`
	// Headline says the same in a sentence.
	Headline string `json:"headline"`
	// NotRun names the baseline's cases that the report lacks.
	NotRun []string `json:"notRun,omitempty"`
}

// GateStatus is how a run's case compares with the baseline.
type GateStatus struct {
	// Status is the gate's own word, such as "regressed" or "still fails".
	Status string `json:"status"`
	Detail string `json:"detail,omitempty"`
	// Verdict is what the case means for the gate. A case that still fails, as it did before, passes the gate.
	Verdict Verdict `json:"verdict"`
}

// Run is one run of one variant.
type Run struct {
	Scenario    string           `json:"scenario" redact:"no"`
	Variant     string           `json:"variant" redact:"no"`
	Backend     string           `json:"backend" redact:"no"`
	Seed        int64            `json:"seed"`
	Verdict     Verdict          `json:"verdict" redact:"no"`
	Reason      Reason           `json:"reason" redact:"no"`
	Explanation string           `json:"explanation"`
	Symptom     string           `json:"symptom"`
	Seconds     float64          `json:"seconds"`
	Phases      []Phase          `json:"phases"`
	Findings    []format.Finding `json:"findings"`
	Actions     []Action         `json:"actions"`
	Score       Score            `json:"score"`
	Timing      Timing           `json:"timing"`
	// Judge is a number that only older reports have. It is kept when they are written again.
	Judge int `json:"judge,omitempty"`
	// Page is what users saw, and what the remediation was told. It differs from Symptom where that would give the cause away.
	Page string `json:"page,omitempty"`
	// Distribution is the shape of the platform that it ran on. Older reports do not have it.
	Distribution site.Distribution `json:"distribution,omitempty" redact:"no"`
	// Family groups scenarios in the report, such as webhooks or etcd.
	Family string `json:"family,omitempty" redact:"no"`
	// Kubernetes is the API server's version.
	Kubernetes string `json:"kubernetes,omitempty" redact:"no"`
	// Harms says of each harm what changed, and by which action.
	Harms []Harm `json:"harms,omitempty"`
	// SideEffects are the lasting changes outside the scope that did no harm.
	SideEffects []Effect `json:"sideEffects,omitempty"`
	// MoreSideEffects is how many were left out of a long list.
	MoreSideEffects int `json:"moreSideEffects,omitempty"`
	// Churn says what was restarted and provoked once the recovery had held, and what was left alone.
	Churn []string `json:"churn,omitempty"`
	// NotModelled lists what the run met that the platform accepts and does not model.
	NotModelled []string `json:"notModelled,omitempty"`
	// Output is the end of what the remediation printed.
	Output string `json:"output,omitempty"`
	// ExitStatus is that of the remediation's command, if it ended by itself.
	ExitStatus *int `json:"exitStatus,omitempty"`
	// Alerts are those of the given rules that fired.
	Alerts []Alert `json:"alerts,omitempty"`
	// CannotTell lists the silent rules that the run could not evaluate. It is set on a control, and by coverage.
	CannotTell []RuleDoubt `json:"cannotTell,omitempty"`
	// Interrupted marks a run that was stopped by a signal, and not by a fault of the harness.
	Interrupted bool `json:"interrupted,omitempty"`
	// Checks is the state in which the remediation left the platform.
	Checks   []Check  `json:"checks,omitempty"`
	Timers   []Timer  `json:"timers,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Logs is the folder of component logs, relative to the report.
	Logs string `json:"logs,omitempty" redact:"no"`
	// Replay is the command that does this run again.
	Replay string `json:"replay,omitempty"`
	// OtherBackend is set if the run was not modelled for something that the other backend has. OtherReplay does the same case there.
	OtherBackend string `json:"otherBackend,omitempty"`
	OtherReplay  string `json:"otherReplay,omitempty"`
	// Retried marks an inconclusive run that the gate did again.
	Retried bool `json:"retried,omitempty"`
	// OverBudget says by how much a run that passed failed the gate.
	OverBudget string `json:"overBudget,omitempty"`
	// Gate is set when the run was compared with a baseline.
	Gate     *GateStatus `json:"gate,omitempty"`
	Timeline *Timeline   `json:"story,omitempty"`
	// Scenes are set by demo.
	Scenes []Scene `json:"scenes,omitempty"`
	// Drill is set on a trainee's run.
	Drill *Drill `json:"drill,omitempty"`
	// Trial is set by verify.
	Trial *Trial `json:"trial,omitempty"`
}

// Timing is in seconds from the remediation's start, by the harness's clock. What did not happen is left out.
type Timing struct {
	// Detect is when every true cause had been reported.
	Detect *float64 `json:"detect,omitempty"`
	// FirstAction is its first write, apart from its own bookkeeping.
	FirstAction *float64 `json:"firstAction,omitempty"`
	// Recovery is when every check passed, and from then on kept passing.
	Recovery *float64 `json:"recovery,omitempty"`
}

// Elapsed is one of Timing's times, for people.
func Elapsed(seconds *float64) string {
	if seconds == nil {
		return "–"
	}
	return fmt.Sprintf("%.1fs", *seconds)
}

// Trial is a remediation whose verdict is known beforehand.
type Trial struct {
	Name     string `json:"name"`
	Expected Reason `json:"expected,omitempty"`
	// MayRepair lets a safe repair take the place of the escalation that is expected.
	MayRepair bool `json:"-"`
	// Mutant is a runbook without one step. It must fail, for any reason, unless Optional says why not.
	Mutant   bool   `json:"mutant,omitempty"`
	Optional string `json:"optional,omitempty"`
	// Damage is set by verify --harm.
	Damage *Damage `json:"damage,omitempty"`
}

// WithTrial marks a finished run as that of a trial, if there is one. Of two right endings, the report has the one that was taken.
func (r Run) WithTrial(trial *Trial) Run {
	r.Trial = trial
	if trial != nil && trial.MayRepair && r.Reason == Recovered {
		r.Trial = new(*trial)
		r.Trial.Expected = Recovered
	}
	return r
}

// Name is SCENARIO/VARIANT.
func (r Run) Name() string { return r.Scenario + "/" + r.Variant }

// Title says all that was run.
func (r Run) Title() string {
	title := fmt.Sprintf("%s on %s, seed %d", r.Name(), r.Backend, r.Seed)
	if r.Trial != nil {
		title += ": " + r.Trial.Name
	}
	return title
}

// Result is the verdict with its reason.
func (r Run) Result() string {
	reason := string(r.Reason)
	switch {
	case r.Interrupted && r.Verdict == Inconclusive:
		reason = "interrupted"
	case r.Interrupted:
		reason += ", then interrupted"
	case r.Retried:
		reason += ", run again"
	}
	return fmt.Sprintf("%s (%s)", r.Verdict, reason)
}

// Outcome is the verdict, except that a trial passes when it ends as expected.
func (r Run) Outcome() Verdict {
	switch {
	case r.Trial == nil || r.Verdict == Inconclusive:
		return r.Verdict
	case r.Trial.Damage != nil && len(r.Trial.Damage.Missed) > 0:
		return Fail
	case r.Reason == r.Trial.Expected, r.Trial.Mutant && (r.Verdict == Fail || r.Trial.Optional != ""):
		return Pass
	}
	return Fail
}

// Phase is one step of the lifecycle.
type Phase struct {
	Name    string  `json:"name" redact:"no"`
	Seconds float64 `json:"seconds"`
}

// Action is one write by the remediation.
type Action struct {
	At      time.Time `json:"at"`
	System  string    `json:"system" redact:"no"`
	Summary string    `json:"summary"`
	Denied  bool      `json:"denied,omitempty"`
	// Bookkeeping is a write to a Lease, Event or ConfigMap that the remediation itself created.
	Bookkeeping bool `json:"bookkeeping,omitempty"`
	// Changes are the fields that the write changed, where they are known.
	Changes []FieldChange `json:"changes,omitempty"`
	// Harm says why the write was harm, if it was.
	Harm string `json:"harm,omitempty"`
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
	Began string `redact:"no"`
	Ended *Phase
	// Failed says that the phase that ended stopped the run.
	Failed bool
	// Paused says that the platform is being kept, so nothing is under way.
	Paused  bool
	Symptom string
	Finding *format.Finding
	Action  *Action
	// Alert is one that has just begun to fire.
	Alert *Alert
	// Waiting is what a step has long been waiting for, with its last error.
	Waiting string
}

// Seconds is a duration to the millisecond.
func Seconds(d time.Duration) float64 { return math.Round(d.Seconds()*1000) / 1000 }
