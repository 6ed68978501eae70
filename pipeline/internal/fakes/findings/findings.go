// Package findings runs the rules of one package in a test, and puts what they find in a form that is easy to compare.
package findings

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

// Result is what some rules found.
type Result struct {
	Diagnoses []plan.Diagnosis
	// Unseen and Failures are the rules' errors, by whether they are a plan.Unseen or a plan.Undecided.
	Unseen, Failures []string
}

// Look runs every rule that the test's package has registered. It folds no finding into another.
func Look(t *testing.T, s *access.Systems) (result Result) {
	t.Helper()
	view := s.Look(t.Context())
	for _, r := range rule.Registered() {
		found, err := r.Detect(t.Context(), view)
		result.Diagnoses = append(result.Diagnoses, found...)
		for _, err := range rule.Flatten(err) {
			result.note(err)
		}
	}
	return result
}

func (r *Result) note(err error) {
	_, partly := errors.AsType[plan.Unseen](err)
	_, undecided := errors.AsType[plan.Undecided](err)
	switch {
	case partly, undecided:
		r.Unseen = append(r.Unseen, err.Error())
	case !errors.Is(err, access.ErrNotConfigured):
		r.Failures = append(r.Failures, err.Error())
	}
}

// Evidence is that of all the findings, one on each line.
func (r Result) Evidence() string {
	var lines []string
	for _, d := range r.Diagnoses {
		for _, f := range d.Findings {
			lines = append(lines, f.Evidence)
		}
	}
	return strings.Join(lines, "\n")
}

// Summaries has a line for each diagnosis: its cause, its subjects, and either its actions or the word "escalate".
// A disruptive step has an exclamation mark.
func (r Result) Summaries() (lines []string) {
	for _, d := range r.Diagnoses {
		words := []string{string(d.Cause())}
		for _, f := range d.Findings {
			words = append(words, f.Subject)
		}
		words[len(words)-1] += ":"
		if len(d.Steps) == 0 {
			words = append(words, "escalate")
		}
		for _, step := range d.Steps {
			name := strings.TrimPrefix(fmt.Sprintf("%T", step.Action.Action), "action.")
			if step.Disruptive {
				name += "!"
			}
			words = append(words, name)
		}
		lines = append(lines, strings.Join(words, " "))
	}
	return lines
}
