package report

import (
	"slices"
	"time"
)

// Timeline is how a run unfolded. Each time in it is in seconds from Began.
type Timeline struct {
	Began   time.Time `json:"began"`
	Summary string    `json:"summary,omitempty"`
	Lesson  string    `json:"lesson,omitempty"`
	// Until is how far it has got.
	Until  float64  `json:"until"`
	Marks  []Mark   `json:"marks,omitempty"`
	Parts  []Track  `json:"parts,omitempty"`
	Checks []Track  `json:"checks,omitempty"`
	Series []Series `json:"series,omitempty"`
	// ChecksPaused says that no check was run while the remediation worked.
	ChecksPaused bool `json:"checksPaused,omitempty"`
}

// Mark is an entry of the timeline.
type Mark struct {
	At   float64  `json:"at"`
	Kind MarkKind `json:"kind" redact:"no"`
	Text string   `json:"text"`
}

// MarkKind is what sort of thing happened.
type MarkKind string

// The kinds of mark.
const (
	MarkPhase      MarkKind = "phase"
	MarkFault      MarkKind = "fault"
	MarkSymptom    MarkKind = "symptom"
	MarkFinding    MarkKind = "finding"
	MarkEscalation MarkKind = "escalation"
	MarkAction     MarkKind = "action"
	MarkDenied     MarkKind = "denied"
	MarkAlert      MarkKind = "alert"
	// MarkChange takes the place of MarkFault in a control, where what happens is no fault.
	MarkChange MarkKind = "change"
)

// Health is the state of a part or a check.
type Health string

// The states. A check is Degraded while it has not finished.
const (
	Healthy  Health = "ok"
	Degraded Health = "degraded"
	Down     Health = "down"
	Unknown  Health = "unknown"
)

// Track is the changing state of one part of the platform, or of one check.
type Track struct {
	// Layer places a part in the diagram.
	Layer string `json:"layer,omitempty" redact:"no"`
	Name  string `json:"name"`
	// Public is true if users would notice it, and it says nothing of the cause.
	Public  bool     `json:"public,omitempty"`
	Changes []Change `json:"changes"`
}

// Change is a track's state from one time on.
type Change struct {
	At     float64 `json:"at"`
	Health Health  `json:"health" redact:"no"`
	Detail string  `json:"detail,omitempty"`
}

// Now is its last state.
func (t Track) Now() Change {
	if len(t.Changes) == 0 {
		return Change{Health: Unknown}
	}
	return t.Changes[len(t.Changes)-1]
}

// At is its state at a moment.
func (t Track) At(seconds float64) Change {
	for _, change := range slices.Backward(t.Changes) {
		if change.At <= seconds {
			return change
		}
	}
	return Change{Health: Unknown}
}

// Series is a number over time.
type Series struct {
	Name   string    `json:"name"`
	Public bool      `json:"public,omitempty"`
	At     []float64 `json:"at"`
	Values []float64 `json:"values"`
	// stride is the least time between two points that are kept.
	stride float64
}

// A timeline is bounded, however long a presenter talks.
const (
	maxPoints  = 400
	maxChanges = 200
	maxMarks   = 500
)

// Add appends a point. A value that holds takes two points however long it holds, so that each step keeps its exact time.
func (s *Series) Add(at, value float64) {
	n := len(s.At)
	holding := n > 1 && s.Values[n-2] == value && s.Values[n-1] == value
	crowded := n > 1 && s.At[n-1]-s.At[n-2] < s.stride
	if holding || crowded {
		s.At, s.Values = s.At[:n-1], s.Values[:n-1]
	}
	s.At, s.Values = append(s.At, at), append(s.Values, value)
	if len(s.At) > maxPoints {
		s.thin()
	}
}

// thin drops every other point.
func (s *Series) thin() {
	const kept = maxPoints/2 + 1
	for i := range kept {
		s.At[i], s.Values[i] = s.At[2*i], s.Values[2*i]
	}
	s.At, s.Values = s.At[:kept], s.Values[:kept]
	s.stride = (s.At[kept-1] - s.At[0]) / (kept - 1)
}

// bounded makes room in the middle, since how a timeline began and how it ends matter most.
func bounded[T any](items []T, item T, limit int) []T {
	if len(items) >= limit {
		items = slices.Delete(items, limit/2, limit/2+1)
	}
	return append(items, item)
}

// Set records a state, if it is a new one.
func (t *Track) Set(c Change) {
	if now := t.Now(); now.Health != c.Health || now.Detail != c.Detail {
		t.Changes = bounded(t.Changes, c, maxChanges)
	}
}

// Add appends a mark.
func (s *Timeline) Add(m Mark) { s.Marks = bounded(s.Marks, m, maxMarks) }

// Clone shares nothing that changes.
func (s Timeline) Clone() *Timeline {
	track := func(t Track) Track { t.Changes = append([]Change{}, t.Changes...); return t }
	s.Marks, s.Parts, s.Checks = slices.Clone(s.Marks), each(s.Parts, track), each(s.Checks, track)
	s.Series = each(s.Series, func(s Series) Series {
		s.At, s.Values = append([]float64{}, s.At...), append([]float64{}, s.Values...)
		return s
	})
	return &s
}

// each never returns nil, so that an empty list is [] in JSON.
func each[T, U any](items []T, change func(T) U) []U {
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = change(item)
	}
	return out
}
