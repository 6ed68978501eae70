// Package plan is what rules produce, doctor shows and heal carries out.
package plan

import (
	"slices"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
)

// Unseen is a part of a system that the target gives no way to look at. It is listed as not checked, but is no failure.
type Unseen string

func (u Unseen) Error() string { return string(u) }

// Undecided is a sign of failure that doctor could neither confirm nor rule out. Its system counts as not checked, unless another
// rule has a finding with that subject.
type Undecided struct {
	Subject, Question string
	// ExplainedBy is the cause and subject of a finding in another system that settles it too.
	ExplainedBy format.Finding
}

func (u Undecided) Error() string { return u.Question }

// Diagnosis is one or more findings that share a remedy.
type Diagnosis struct {
	Findings []format.Finding `json:"findings"`
	// Affected says who suffers from it.
	Affected string `json:"affected"`
	// Steps is empty if it needs a person, and Manual then has commands for them.
	Steps  []Step   `json:"steps"`
	Manual []string `json:"-"`
	// Unseen is what its rule could not look at when it found this, and so does not need in order to find it. A rule leaves it empty.
	Unseen []string `json:"unseen,omitempty"`

	// Workload is true for a tenant's own trouble, and false for the platform's.
	Workload bool `json:"-"`
	// HidesSystem is true if the fault is the very reason why its system could not be checked.
	HidesSystem bool `json:"-"`
	// Chain is the objects that lead to the fault, its subject first. A symptom about one of them is part of this diagnosis.
	Chain []Object `json:"-"`
	// Blames is the objects that a symptom's error points at. The symptom folds under a finding about one of them.
	Blames []Object `json:"-"`
	// Leads is further objects whose changes are suspect. They take no part in folding.
	Leads []Object `json:"-"`
	// Began is when the trouble began, if that is known.
	Began time.Time `json:"-"`
	// Pending is true for a state that is still within its grace period. It is shown, and is no finding.
	Pending bool `json:"-"`

	// Changes are its suspects, the likeliest first. A rule leaves them empty.
	Changes []Change `json:"-"`
	// System is the system of its rule, Symptoms are the findings that were folded under it, and Rehearse names
	// the scenarios that have its cause. A rule leaves these empty.
	System   string           `json:"-"`
	Symptoms []format.Finding `json:"-"`
	Rehearse []string         `json:"-"`
}

// Change is a write that may have led to a finding.
type Change struct {
	Object Object `json:"object"`
	// Verb is created, changed, deleted or started.
	Verb string `json:"verb"`
	// Fields differ between two revisions, or else are those that the manager holds, of which it has changed at least one.
	Fields  []string `json:"fields,omitempty"`
	Manager string   `json:"manager,omitempty"`
	// Note is what a revision or an event adds.
	Note string `json:"note,omitempty"`
	// Time is zero if nothing records it.
	Time time.Time `json:"time,omitzero"`
	// SecondsBefore is how long before the trouble began. It is negative for a later write, and nil if either time is unknown.
	SecondsBefore *int64 `json:"secondsBefore,omitempty"`
	// Relation says what the object has to do with the finding.
	Relation string `json:"relation,omitempty"`
}

// Object names what a finding is about.
type Object = access.Object

// AnyCauseIn stands in Blames for whichever cause is found in a system.
func AnyCauseIn[S ~string](system S) Object { return Object{Kind: "*system", Name: string(system)} }

// AnyFindingOf stands in Blames for a finding of that cause or symptom, whatever its subject.
func AnyFindingOf(cause format.Cause) Object { return Object{Kind: "*cause", Name: string(cause)} }

// IsWildcard is true for the results of AnyCauseIn and AnyFindingOf.
func IsWildcard(o Object) bool { return strings.HasPrefix(o.Kind, "*") }

// Cause is the cause of the first finding.
func (d Diagnosis) Cause() format.Cause {
	if len(d.Findings) == 0 {
		return ""
	}
	return d.Findings[0].Cause
}

// Of gives each finding its cause. A rule need not call it, since its findings get the rule's own cause.
func (d Diagnosis) Of(cause format.Cause) Diagnosis {
	d.Findings = slices.Clone(d.Findings)
	for i := range d.Findings {
		d.Findings[i].Cause = cause
	}
	return d
}

// Names reports whether a finding has that subject.
func (d Diagnosis) Names(subject string) bool {
	return slices.ContainsFunc(d.Findings, func(f format.Finding) bool { return f.Subject == subject })
}

// And makes one plan of two.
func (d Diagnosis) And(other Diagnosis) Diagnosis {
	d.Findings, d.Steps = slices.Concat(d.Findings, other.Findings), slices.Concat(d.Steps, other.Steps)
	d.Manual = slices.Concat(d.Manual, other.Manual)
	return d.Through(other.Chain...)
}

// Severity is "platform" or "workload".
func (d Diagnosis) Severity() string {
	if d.Workload {
		return "workload"
	}
	return "platform"
}

// Through adds to Chain.
func (d Diagnosis) Through(objects ...Object) Diagnosis {
	d.Chain = slices.Concat(d.Chain, objects)
	return d
}

// Blaming adds to Blames.
func (d Diagnosis) Blaming(objects ...Object) Diagnosis {
	d.Blames = slices.Concat(d.Blames, objects)
	return d
}

// Since sets Began.
func (d Diagnosis) Since(began time.Time) Diagnosis { d.Began = began; return d }

// InGrace sets Pending.
func (d Diagnosis) InGrace(pending bool) Diagnosis { d.Pending = pending; return d }

// OfTenant sets Workload.
func (d Diagnosis) OfTenant(tenant bool) Diagnosis {
	d.Workload = tenant
	return d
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

// Do makes a step, which is disruptive if its action always is.
func Do(a action.Action, name, reason string) Step {
	return Step{Name: name, Reason: reason, Disruptive: action.Disrupts(a), Action: action.Stored{Action: a}}
}

// Lasting sets Lasts.
func (s Step) Lasting() Step { s.Lasts = true; return s }

// Disrupting sets Disruptive.
func (s Step) Disrupting() Step { s.Disruptive = true; return s }

// Undoing sets Undoes.
func (s Step) Undoing(earlier Step) Step { s.Undoes = earlier.Name; return s }

// Escalate is the diagnosis of something that the pipeline must not repair.
func Escalate(subject, evidence, advice string, commands ...string) Diagnosis {
	finding := format.Finding{Subject: subject, Evidence: evidence + "; " + advice, Escalate: true}
	return Diagnosis{Manual: commands, Findings: []format.Finding{finding}}
}

// Repair is the diagnosis of one finding that has a remedy.
func Repair(subject, evidence string, steps ...Step) Diagnosis {
	return Diagnosis{Steps: steps, Findings: []format.Finding{{Subject: subject, Evidence: evidence}}}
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
