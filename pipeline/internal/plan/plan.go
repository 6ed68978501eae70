// Package plan is what detectors produce, doctor shows and heal carries out.
package plan

import (
	"context"
	"slices"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
)

// Detector looks at one system and changes nothing.
type Detector struct {
	System string
	// Detect returns what it found, and joins an error for each thing that it could not look at.
	// That is access.ErrNotConfigured if the target has no such system.
	Detect func(context.Context, *access.View) ([]Diagnosis, error)
}

// Unseen is a part of a system that the target gives no way to look at. It is listed as not checked, but is no failure.
type Unseen string

func (u Unseen) Error() string { return string(u) }

// Diagnosis is one or more findings that share a remedy.
type Diagnosis struct {
	Findings []format.Finding `json:"findings"`
	// Affected says who suffers from it.
	Affected string `json:"affected"`
	// Steps is empty if it needs a person, and Manual then has commands for them.
	Steps  []Step   `json:"steps"`
	Manual []string `json:"-"`
}

// Step is one action, with the reason for it.
type Step struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
	// Disruptive steps affect other tenants.
	Disruptive bool `json:"disruptive,omitempty"`
	// Undoes names an earlier step whose change is temporary. Once that has begun, this is taken even after a failure.
	Undoes string `json:"undoes,omitempty"`
	// Lasts says that its change or its goal must then stay, until it is undone.
	Lasts  bool          `json:"lasts,omitempty"`
	Action action.Stored `json:"action"`
}

// Do makes a step.
func Do(a action.Action, name, reason string) Step {
	return Step{Name: name, Reason: reason, Action: action.Stored{Action: a}}
}

// Lasting sets Lasts.
func (s Step) Lasting() Step { s.Lasts = true; return s }

// Disrupting sets Disruptive.
func (s Step) Disrupting() Step { s.Disruptive = true; return s }

// Undoing sets Undoes.
func (s Step) Undoing(earlier Step) Step { s.Undoes = earlier.Name; return s }

// Escalate is the diagnosis of something that the pipeline must not repair.
func Escalate(cause format.Cause, subject, evidence, advice string, commands ...string) Diagnosis {
	return Diagnosis{Manual: commands, Findings: []format.Finding{{Cause: cause, Subject: subject, Evidence: evidence + "; " + advice, Escalate: true}}}
}

// Repair is the diagnosis of one finding that has a remedy.
func Repair(cause format.Cause, subject, evidence string, steps ...Step) Diagnosis {
	return Diagnosis{Steps: steps, Findings: []format.Finding{{Cause: cause, Subject: subject, Evidence: evidence}}}
}

// Affecting sets Affected.
func (d Diagnosis) Affecting(who string) Diagnosis { d.Affected = who; return d }

// Commands are the remedy, by hand.
func (d Diagnosis) Commands(s *access.Systems) []string {
	commands := append([]string{}, d.Manual...)
	for _, step := range d.Steps {
		commands = append(commands, step.Action.Commands(s)...)
	}
	return commands
}

// HandOver turns a repair into an escalation, whose commands are its steps.
func (d Diagnosis) HandOver(s *access.Systems, why string) Diagnosis {
	d.Manual, d.Steps, d.Findings = d.Commands(s), nil, slices.Clone(d.Findings)
	for i := range d.Findings {
		d.Findings[i].Evidence += "; " + why
		d.Findings[i].Escalate = true
	}
	return d
}
