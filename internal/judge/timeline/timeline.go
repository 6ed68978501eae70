// Package timeline records how a run unfolds, for the live page and the report. Nothing in it bears on the verdict.
package timeline

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Recorder builds the timeline of one run. Its methods can be called concurrently.
type Recorder struct {
	// control is true for a run that has no fault.
	control bool
	redact  func(string) string
	// sampled closes after the first look at the platform.
	sampled chan struct{}
	// events counts the phases and the actions.
	events atomic.Int64

	mu       sync.Mutex
	timeline report.Timeline
	phase    string
	// latest is the time of the last update.
	latest time.Duration
	// alerted are the names of the alerts that are on the timeline.
	alerted []string
}

// New begins a timeline whose summary, lesson, checks and series are already named.
func New(outline report.Timeline, control bool, redact func(string) string) *Recorder {
	outline.Began = time.Now()
	return &Recorder{timeline: outline, control: control, redact: redact, sampled: make(chan struct{})}
}

func (r *Recorder) update(change func(s *report.Timeline, now float64)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.latest = max(r.latest, time.Since(r.timeline.Began))
	change(&r.timeline, report.Seconds(r.latest))
}

func (r *Recorder) brief(words string) string { return text.Clip(r.redact(words), 400) }

func (r *Recorder) mark(at time.Time, kind report.MarkKind, words string) {
	words = r.brief(words)
	r.update(func(s *report.Timeline, _ float64) {
		s.Add(report.Mark{At: report.Seconds(at.Sub(s.Began)), Kind: kind, Text: words})
	})
}

// Event puts an event on the timeline.
func (r *Recorder) Event(e report.Event) {
	now := time.Now()
	if e.Began != "" || e.Action != nil && !e.Action.Bookkeeping {
		r.events.Add(1)
	}
	switch {
	case e.Began != "":
		r.beginPhase(e.Began)
	case e.Symptom != "":
		r.mark(now, report.MarkSymptom, e.Symptom)
	case e.Alert != nil:
		r.markAlert(*e.Alert)
	case e.Finding != nil && e.Finding.Escalate:
		r.mark(now, report.MarkEscalation, string(e.Finding.Cause)+" "+e.Finding.Subject)
	case e.Finding != nil:
		r.mark(now, report.MarkFinding, string(e.Finding.Cause)+" "+e.Finding.Subject)
	case e.Action != nil && e.Action.Denied:
		r.mark(e.Action.At, report.MarkDenied, e.Action.Summary)
	case e.Action != nil && !e.Action.Bookkeeping:
		r.mark(e.Action.At, report.MarkAction, e.Action.Summary)
	}
}

func (r *Recorder) beginPhase(phase string) {
	// Times are rounded to the millisecond, and what ended the last phase must not share a time with this one.
	r.mu.Lock()
	r.latest += time.Millisecond
	r.mu.Unlock()
	r.update(func(s *report.Timeline, at float64) {
		r.phase = phase
		s.Add(report.Mark{At: at, Kind: report.MarkPhase, Text: phase})
		switch phase {
		case "reproduce":
			// That a check passed before the fault says nothing of it now.
			for i := range s.Checks {
				s.Checks[i].Set(report.Change{At: at, Health: report.Unknown})
			}
		case "remediate":
			s.ChecksPaused = true
		}
	})
	switch {
	case phase == "inject" && r.control:
		r.mark(time.Now(), report.MarkChange, r.timeline.Summary)
	case phase == "inject":
		r.mark(time.Now(), report.MarkFault, r.timeline.Summary)
	}
}

// markAlert marks only the first alert of a name, since one rule can fire for dozens of series.
func (r *Recorder) markAlert(alert report.Alert) {
	r.mu.Lock()
	marked := slices.Contains(r.alerted, alert.Name)
	if !marked {
		r.alerted = append(r.alerted, alert.Name)
	}
	r.mu.Unlock()
	if !marked {
		r.mark(alert.At, report.MarkAlert, alert.Name)
	}
}

// Check records the outcome of one run of a check.
func (r *Recorder) Check(index int, err error) {
	if err == nil {
		r.setCheck(index, report.Change{Health: report.Healthy})
		return
	}
	sentence, _ := text.CutDetail(err.Error())
	r.setCheck(index, report.Change{Health: report.Down, Detail: r.brief(sentence)})
}

// Unfinished records that a check was stopped before it had an outcome.
func (r *Recorder) Unfinished(index int) { r.setCheck(index, report.Change{Health: report.Degraded}) }

func (r *Recorder) setCheck(index int, change report.Change) {
	r.update(func(s *report.Timeline, now float64) {
		if r.phase == "remediate" {
			s.ChecksPaused = false
		}
		// An error's words differ each time, and only the change of state is news.
		if s.Checks[index].Now().Health != change.Health {
			change.At = now
			s.Checks[index].Set(change)
		}
	})
}

// SoFar is a copy of the timeline up to now.
func (r *Recorder) SoFar() (timeline *report.Timeline) {
	r.update(func(s *report.Timeline, now float64) {
		s.Until = now
		timeline = s.Clone()
	})
	return timeline
}
