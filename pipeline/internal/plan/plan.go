// Package plan is what detectors produce and the engine consumes.
package plan

import (
	"context"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// Detector looks at one system and changes nothing.
type Detector struct {
	System string
	// Detect returns access.ErrNotConfigured if the target has no such system.
	Detect func(context.Context, *access.Systems) ([]Diagnosis, error)
}

// Diagnosis is one or more findings that share a remedy.
type Diagnosis struct {
	Findings []format.Finding
	// Steps is empty if it needs a person.
	Steps []Step
	// Verify returns nil once the remedy has worked. It is retried.
	Verify func(context.Context) error
}

// Step is one change, with the reason for it.
type Step struct {
	Name, Reason string
	// Disruptive steps affect other tenants.
	Disruptive bool
	// Always steps undo a temporary change, so they run even after a failure or an interrupt.
	Always bool
	Run    func(context.Context) error
}

// Escalate is the diagnosis of something that the pipeline must not repair.
func Escalate(cause format.Cause, subject, evidence, advice string) Diagnosis {
	return Diagnosis{Findings: []format.Finding{{Cause: cause, Subject: subject, Evidence: evidence + "; " + advice, Escalate: true}}}
}

// Repair is the diagnosis of one finding that has a remedy.
func Repair(cause format.Cause, subject, evidence string, verify func(context.Context) error, steps ...Step) Diagnosis {
	return Diagnosis{Steps: steps, Verify: verify, Findings: []format.Finding{{Cause: cause, Subject: subject, Evidence: evidence}}}
}
