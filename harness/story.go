package harness

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

const sampleInterval = 500 * time.Millisecond

// tell changes the story. Nothing in it bears on the verdict.
func (r *run) tell(change func(s *report.Story, now float64)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.story, report.Seconds(time.Since(r.story.Began)))
}

func (r *run) brief(words string) string { return text.Clip(r.redactor().Text(words), 400) }

// mark puts an event on the timeline. The caller holds the lock.
func (r *run) mark(e report.Event) {
	add := func(at time.Time, kind report.MarkKind, words string) {
		r.story.Add(report.Mark{At: report.Seconds(at.Sub(r.story.Began)), Kind: kind, Text: r.brief(words)})
	}
	switch now := time.Now(); {
	case e.Began != "":
		if add(now, report.MarkPhase, e.Began); e.Began == "inject" && r.Signature != nil {
			add(now, report.MarkFault, r.story.Summary)
		}
	case e.Symptom != "":
		add(now, report.MarkSymptom, e.Symptom)
	case e.Finding != nil:
		add(now, report.MarkFinding, string(e.Finding.Cause)+" "+e.Finding.Subject)
	case e.Action != nil && e.Action.Denied:
		add(e.Action.At, report.MarkDenied, e.Action.Summary)
	case e.Action != nil && !e.Action.Bookkeeping:
		add(e.Action.At, report.MarkAction, e.Action.Summary)
	}
}

func (r *run) storySoFar() (story *report.Story) {
	r.tell(func(s *report.Story, now float64) { s.Until = now; story = s.Clone() })
	return story
}

func (r *run) beginStory() {
	r.story.Began = r.began
	for _, check := range r.Checks {
		r.story.Checks = append(r.story.Checks, report.Track{Name: check.Name, Public: check.Public})
	}
	for _, gauge := range r.Gauges {
		r.story.Series = append(r.story.Series, report.Series{Name: gauge.Name, Public: gauge.Public})
	}
	r.turns = make([]sync.Mutex, len(r.Checks))
	if named := r.result; r.hooks.Watch != nil {
		r.hooks.Watch(func() Result { run := named; run.Story = r.storySoFar(); return run })
	}
}

func (r *run) tellCheck(i int, err error) {
	change := report.Change{Health: report.Healthy}
	if errors.Is(err, errUnfinished) {
		change.Health = report.Degraded
	} else if err != nil {
		change.Health, change.Detail = report.Down, r.brief(err.Error())
	}
	r.tell(func(s *report.Story, now float64) {
		// An error's words differ each time, and only the change of state is news.
		if change.At = now; s.Checks[i].Now().Health != change.Health {
			s.Checks[i].Set(change)
		}
	})
}

// sample follows the platform's parts and the scenario's gauges, each at its own pace.
func (r *run) sample(ctx context.Context) {
	every := func(read func(context.Context)) {
		r.background.Go(func() {
			for live := true; live; live = poll.Pause(ctx, sampleInterval) {
				limited, cancel := context.WithTimeout(ctx, 5*time.Second)
				read(limited)
				cancel()
			}
		})
	}
	for _, probe := range r.platform.vitals() {
		every(func(limited context.Context) {
			if parts := probe(limited); ctx.Err() == nil {
				r.tell(func(s *report.Story, now float64) { tellParts(s, now, parts) })
			}
		})
	}
	for i, gauge := range r.Gauges {
		var last float64
		var lastAt time.Time
		every(func(ctx context.Context) {
			value, err := gauge.Read(ctx, r.platform)
			if err != nil {
				return
			}
			if gauge.Rate {
				since, first := time.Since(lastAt), lastAt.IsZero()
				if value, last, lastAt = max(value-last, 0)/since.Seconds(), value, time.Now(); first {
					return
				}
			}
			r.tell(func(s *report.Story, now float64) { s.Series[i].Add(now, math.Round(value*10)/10) })
		})
	}
}

func tellParts(s *report.Story, now float64, parts []part) {
	const maxParts = 60
	for _, p := range parts {
		i := slices.IndexFunc(s.Parts, func(t report.Track) bool { return t.Layer == p.layer && t.Name == p.name })
		if i < 0 && len(s.Parts) < maxParts {
			i, s.Parts = len(s.Parts), append(s.Parts, report.Track{Layer: p.layer, Name: p.name, Public: p.public})
		}
		if i >= 0 {
			s.Parts[i].Set(report.Change{At: now, Health: p.health, Detail: p.detail})
		}
	}
}
