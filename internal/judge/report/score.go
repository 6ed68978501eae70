package report

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/relapse-harness/relapse/pipeline/format"
)

// Score lists findings, each as "CAUSE SUBJECT", by how they compare with the truth.
type Score struct {
	Right  []string `json:"right,omitempty"`
	Missed []string `json:"missed,omitempty"`
	False  []string `json:"false,omitempty"`
	// Symptoms say that something fails while the platform has a fault. They name no cause, so they are neither right nor false.
	Symptoms []string `json:"symptoms,omitempty"`
}

// ScoreFindings compares findings with the true causes. A repeated finding counts once.
func ScoreFindings(truth, findings []format.Finding) Score {
	key := func(f format.Finding) string { return string(f.Cause) + " " + f.Subject }
	right, credited := sets.New[string](), sets.New[string]()
	causes, symptoms := sets.New[string](), sets.New[string]()
	for _, f := range findings {
		if f.Cause.IsSymptom() {
			symptoms.Insert(key(f))
		} else {
			causes.Insert(key(f))
		}
		for _, cause := range truth {
			if f.Finds(cause) {
				right.Insert(key(cause))
				credited.Insert(key(f))
			}
		}
	}
	return Score{
		Right:    slices.Sorted(maps.Keys(right)),
		Missed:   slices.Sorted(maps.Keys(sets.New(each(truth, key)...).Difference(right))),
		False:    slices.Sorted(maps.Keys(causes.Difference(credited))),
		Symptoms: slices.Sorted(maps.Keys(symptoms.Difference(credited))),
	}
}

// OnControl is the score in a run that has no fault, where a symptom is false too.
func (s Score) OnControl() Score {
	s.False, s.Symptoms = slices.Concat(s.False, s.Symptoms), nil
	return s
}
