package harness

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/judge/timeline"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// evidence is what a run has seen so far. Its methods can be called concurrently.
type evidence struct {
	timeline *timeline.Recorder
	redactor atomic.Pointer[report.Redactor]
	secrets  []string
	control  bool

	// collecting keeps actions and findings in their order, and telling makes calls to progress one at a time.
	collecting, telling sync.Mutex
	progress            func(report.Event)

	mu     sync.Mutex
	result Result
	// began moves forward by the time that is not counted.
	began, treatmentBegan time.Time
	recordsSeen           int
	// limits is all that the run has met that is not modelled, and met is the part that the remediation may have run into.
	limits []string
	met    []limit
	// metWhatKindHas is true if one of those is no limit on kind.
	metWhatKindHas bool
	// standIns are listed in full, however many a site has.
	standIns []string
	// hideValues takes the values of the cluster's Secrets out of a command that was run in a pod. It may be nil.
	hideValues func(string) string
	// findingProblems are the lines of the findings file that could not be read.
	findingProblems []string
}

func newEvidence(named Result, outline report.Timeline, p *plan) *evidence {
	e := &evidence{result: named, began: time.Now(), progress: p.Hooks.Progress, control: p.control()}
	e.hide(remediation.Secrets(p.Env))
	for _, check := range p.Checks {
		outline.Checks = append(outline.Checks, report.Track{Name: check.Name, Public: check.Public})
	}
	for _, gauge := range p.Gauges {
		outline.Series = append(outline.Series, report.Series{Name: gauge.Name, Public: gauge.Public})
	}
	e.timeline = timeline.New(outline, p.control(), e.redact)
	if p.Hooks.Watch != nil {
		p.Hooks.Watch(func() Result {
			live := named
			live.Timeline = e.timeline.SoFar()
			return live
		})
	}
	return e
}

// hide keeps these secrets out of all that is reported from now on.
func (e *evidence) hide(secrets []string) {
	e.secrets = append(e.secrets, secrets...)
	e.redactor.Store(new(report.NewRedactor(e.secrets)))
}

func (e *evidence) redact(text string) string { return e.redactor.Load().Text(text) }

func (e *evidence) update(change func(*Result)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change(&e.result)
}

func (e *evidence) warn(warnings ...string) {
	e.update(func(result *Result) {
		for _, warning := range warnings {
			if !slices.Contains(result.Warnings, warning) {
				result.Warnings = append(result.Warnings, warning)
			}
		}
	})
}

// summary has only the run's names and its page.
func (e *evidence) summary() (named Result) {
	e.update(func(r *Result) {
		named = Result{Scenario: r.Scenario, Variant: r.Variant, Page: e.redact(r.Page)}
	})
	return named
}

// snapshot is the result so far, with no secret in it.
func (e *evidence) snapshot() Result {
	e.mu.Lock()
	defer e.mu.Unlock()
	result := e.result
	if result.Timeline == nil {
		result.Timeline = e.timeline.SoFar()
	}
	result.Seconds = report.Seconds(time.Since(e.began))
	result.Warnings = slices.Concat(e.findingProblems, result.Warnings)
	result.NotModelled = slices.Concat(slices.Sorted(slices.Values(e.standIns)), e.limits, result.NotModelled)
	return e.redactor.Load().Run(result)
}

func (e *evidence) emit(event report.Event) {
	e.telling.Lock()
	defer e.telling.Unlock()
	e.timeline.Event(event)
	if e.progress != nil {
		e.progress(e.redactor.Load().Event(event))
	}
}

// stopTheClock leaves out of the run's time what passes until resume is called.
func (e *evidence) stopTheClock() (resume func()) {
	stopped := time.Now()
	return func() { e.update(func(*Result) { e.began = e.began.Add(time.Since(stopped)) }) }
}

func (e *evidence) elapsed() (d time.Duration) {
	e.update(func(*Result) { d = time.Since(e.began) })
	return d
}

func (e *evidence) timePhase(name string, enter func() error) error {
	e.emit(report.Event{Began: name})
	began := e.elapsed()
	err := enter()
	done := report.Phase{Name: name, Seconds: report.Seconds(e.elapsed() - began)}
	e.update(func(result *Result) { result.Phases = append(result.Phases, done) })
	e.emit(report.Event{Ended: &done, Failed: err != nil})
	return err
}

// beginTreatment starts the clock by which the remediation is timed.
func (e *evidence) beginTreatment(p *Platform, hideValues func(string) string) {
	e.update(func(*Result) { e.hideValues = hideValues })
	e.collectRecords(p)
	e.update(func(*Result) {
		if e.treatmentBegan.IsZero() {
			e.treatmentBegan = time.Now()
		}
	})
}

// limit is something that the platform does not model. Its verb is one of those of record.Limit.
type limit struct{ verb, sentence string }

// limitsMet is what the remediation has run into that may explain its failure. stopped says that its command failed or timed out.
func (e *evidence) limitsMet(stopped bool) (excuses []string) {
	e.update(func(*Result) {
		for _, l := range e.met {
			// A command that only looks was not the repair, so all that it can have done is to stop the script.
			if l.verb != record.RefusedLook || stopped {
				excuses = append(excuses, l.sentence)
			}
		}
	})
	return excuses
}

// firstMet is the first limit of a kind that the remediation has run into, if there is one.
func (e *evidence) firstMet(verb string) (sentence string) {
	e.update(func(*Result) {
		if i := slices.IndexFunc(e.met, func(l limit) bool { return l.verb == verb }); i >= 0 {
			sentence = e.met[i].sentence
		}
	})
	return sentence
}

// noteLimit is called with the lock held.
func (e *evidence) noteLimit(l limit) {
	if l.verb == record.StandIn {
		e.standIns = append(e.standIns, l.sentence)
		return
	}
	if !slices.Contains(e.limits, l.sentence) && len(e.limits) < maxLimits {
		e.limits = append(e.limits, l.sentence)
	}
	mayExcuse := !e.treatmentBegan.IsZero() && !slices.Contains([]string{record.CannedAnswer, record.Omitted, record.ScenarioStep}, l.verb)
	isFirstOfItsKind := !slices.ContainsFunc(e.met, func(known limit) bool { return known.verb == l.verb })
	if mayExcuse && !slices.Contains(e.met, l) && (len(e.met) < maxLimits || isFirstOfItsKind) {
		e.met = append(e.met, l)
	}
}

// maxLimits bounds the report of a remediation that meets a new limit in every turn of a loop.
const maxLimits = 100

// collectRecords adds the platform's new records to the result.
func (e *evidence) collectRecords(p *Platform) {
	e.collecting.Lock()
	defer e.collecting.Unlock()
	records, _ := p.Records() // The guard reports a failure to read them.
	var actions []report.Action
	e.update(func(result *Result) {
		for _, rec := range records[e.recordsSeen:] {
			if rec.Visit() && e.hideValues != nil {
				rec.Summary = e.hideValues(rec.Summary)
			}
			if rec.System == record.Limit {
				e.noteLimit(limit{rec.Verb, rec.Summary})
				e.metWhatKindHas = e.metWhatKindHas || rec.OnKind && slices.Contains(e.met, limit{rec.Verb, rec.Summary})
			} else if !rec.Consequence {
				actions = append(actions, report.Action{
					At: rec.At.UTC(), System: string(rec.System), Summary: rec.Summary, Denied: rec.Denied, Bookkeeping: rec.Bookkeeping(),
				})
			}
		}
		e.recordsSeen = len(records)
		result.Actions = append(result.Actions, actions...)
	})
	for _, action := range actions {
		e.emit(report.Event{Action: &action})
	}
}

// collectFindings reads the findings file again, scores it, and returns all that it holds.
func (e *evidence) collectFindings(process *remediation.Process, truth []format.Finding, redact func(string) string) []format.Finding {
	e.collecting.Lock()
	defer e.collecting.Unlock()
	findings, problems := process.Findings()
	for i := range findings {
		findings[i].Evidence = redact(findings[i].Evidence)
	}
	score := report.ScoreFindings(truth, findings)
	if e.control {
		score = score.OnControl()
	}
	var fresh []format.Finding
	e.update(func(result *Result) {
		fresh = findings[min(len(result.Findings), len(findings)):]
		result.Findings, result.Score, e.findingProblems = findings, score, problems
		if len(score.Missed) > 0 {
			result.Timing.Detect = nil
		} else if len(score.Right) > 0 && result.Timing.Detect == nil {
			result.Timing.Detect = e.sinceTreatmentBegan(time.Now())
		}
	})
	for _, finding := range fresh {
		e.emit(report.Event{Finding: &finding})
	}
	return findings
}

func (e *evidence) sinceTreatmentBegan(t time.Time) *float64 {
	if e.treatmentBegan.IsZero() {
		return nil
	}
	return new(report.Seconds(max(t.Sub(e.treatmentBegan), 0)))
}

// noteTiming adds the times that are known only with the verdict.
func (e *evidence) noteTiming(recoveredAt time.Time) {
	e.update(func(result *Result) {
		var writes []time.Time
		for _, action := range result.Actions {
			if !action.Denied && !action.Bookkeeping {
				writes = append(writes, action.At)
			}
		}
		if len(writes) > 0 {
			result.Timing.FirstAction = e.sinceTreatmentBegan(slices.MinFunc(writes, time.Time.Compare))
		}
		result.Timing.Recovery = nil
		if result.Reason == report.Recovered {
			result.Timing.Recovery = e.sinceTreatmentBegan(recoveredAt)
		}
	})
}
