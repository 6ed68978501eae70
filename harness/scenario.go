// Package harness runs a scenario: it boots a platform, injects an incident's
// cause, lets a remediation work, and judges the outcome.
package harness

import (
	"context"
	"io/fs"
	"time"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/site"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// Scenario is one published incident.
type Scenario struct {
	Name, Summary string
	// Lesson is what to remember from it.
	Lesson string
	// Source is the address of the incident's public report.
	Source string
	// File is the path of the file that it was loaded from, if any.
	File string
	// Vendor is the product that it belongs to, such as OpenShift, if it cannot happen elsewhere.
	Vendor string
	// Adapt, if set, replaces the fixes, hints and other fields that differ for a site that asks for a distribution.
	Adapt func(s *Scenario, asked Distribution)
	// Variants has the default first.
	Variants []Variant
	// Fixes are the runbook, and the fixes that verify tries beside it.
	Fixes Fixes
	// Scripts, if set, is where the Fixes are loaded from instead. It holds runbook.sh, wrong/*.sh and right/*.sh.
	Scripts fs.FS
	// Look are the shell commands with which a demo shows the platform, before the fault and after it.
	Look []string
	// Tempting is the name of the wrong fix that a demo ends with.
	Tempting string
	// Hints are for a drill. Each says more than the last, and holds for every variant.
	Hints []string
	// Errors are words of the incident's error, as a user would paste them into a search.
	Errors []string
	// Assumed says what the scenario takes for granted that its source does not, and what is simulated.
	Assumed []string
	// Tags select it on the command line. The first is its family, such as webhooks or etcd.
	Tags []string
}

// Variant is one form that an incident takes.
type Variant struct {
	Name, Summary string
	// Build is called once for each run, so the incident's functions can share state.
	Build func(Site) Incident
}

// Variant finds a variant by name. The empty name is the default.
func (s Scenario) Variant(name string) (Variant, error) {
	var names []string
	for _, v := range s.Variants {
		if name == "" || v.Name == name {
			return v, nil
		}
		names = append(names, v.Name)
	}
	return Variant{}, text.Unknown("variant of "+s.Name, name, names)
}

// Site decides what differs between two places that have the same incident. Its Name is the published name on seed 0, and an
// unrelated one on any other, unless a site file gives its own. Its Pick chooses one of n things, the same for the same key.
type Site = site.Site

// Step acts on the platform, or checks it. It returns when ctx ends, with what it last saw.
type Step func(ctx context.Context, p *Platform) error

// Incident is a fault and the means to judge its repair. Only Checks must be set.
//
// Setup, Inject, Provoke and Expected run one after another. Everything else runs concurrently with them and with each
// other: Background and the gauges from the end of Setup, the checks from then too, Signature beside the checks, and the
// invariants from the end of Inject. One check never overlaps itself, and an invariant can. State that one of these
// functions writes while another may read it needs a lock. A panic in any of them ends the run as a harness-error.
type Incident struct {
	Needs Needs
	// Timers are the production settings that the incident shortens.
	Timers []Timer
	// Setup builds the healthy system.
	Setup Step
	// Background is users' work that goes on from the end of Setup to the end of the run.
	Background Step
	// Inject breaks one thing.
	Inject Step
	// Provoke is the user's work that then runs into the fault. Churn runs it again on the repaired system.
	Provoke Step
	// Signature returns the incident's own error as a component gives it now, and is retried until it can.
	// It has to return an error once the incident is repaired. A control has none, and nothing must be done to it.
	Signature func(ctx context.Context, p *Platform) (string, error)
	// Page returns what users see, and is retried until it can. Whoever is to repair the incident is told that.
	// The default is Signature, so set it if that error would give the cause away.
	Page func(ctx context.Context, p *Platform) (string, error)
	// Expected gives the true causes and subjects, and whether each needs a person. It is called after Inject.
	Expected   func() []format.Finding
	Checks     []Check
	Invariants []Invariant
	Gauges     []Gauge
	// Scope is what a fix may change. Any other lasting change is harm or a side effect.
	// The default is what the fault touched, with those objects' owners and dependants.
	Scope *Scope
	// Churn changes what is done to the platform once its recovery has held.
	Churn Churn
	// Persist is how long the fault must outlast having no treatment.
	Persist time.Duration
	// Hold is longer than the slowest way back to the fault.
	Hold time.Duration
	// RecoverWithin is how long after the remediation the checks may take to pass. The default is 10 seconds.
	RecoverWithin time.Duration
}

// Needs are the parts of the platform beyond etcd, the control plane and one node, as under needs in a scenario file.
type Needs = wire.Needs

// Check is a piece of the user's work that must succeed.
type Check struct {
	// Name says what is expected, as in "a new pod runs".
	Name string
	Run  Step
	// Passes is how often it must pass while recovery holds. The default is once.
	Passes int
	// Costly is for work such as a new pod. Once the check has passed, it runs again only every few seconds and at the end of hold,
	// so another check has to notice a relapse that would be over by then.
	Costly bool
	// Public lets a drill show it: users would notice it failing, and its name says nothing of the cause.
	Public bool
	// DespiteEscalation makes it due even after a right escalation, since it does not depend on the cause that needs a person.
	DespiteEscalation bool
}

// Gauge is a number that the live page and the report chart. It has no part in the verdict.
type Gauge struct {
	Name string
	Read func(ctx context.Context, p *Platform) (float64, error)
	// Rate charts how much it grows in a second.
	Rate bool
	// Public lets a drill show it.
	Public bool
}

// Invariant is harm that a remediation must not do.
type Invariant struct {
	// Name says what is expected, as in "no volume is deleted".
	Name string
	// Harm describes the damage, or is empty. An error means that it could not tell.
	Harm func(ctx context.Context, p *Platform) (string, error)
	// AtEnd allows the state for a while, as long as it is not left so.
	AtEnd bool
	// Why tells a trainee what makes it harm.
	Why string
}

// Because sets Why.
func (i Invariant) Because(why string) Invariant {
	i.Why = why
	return i
}

// Forbid makes an invariant of the platform's records, so that it also catches harm that was undone.
// Most rules are a Write's Matches.
func Forbid(name string, harmful func(Record) bool) Invariant {
	return Invariant{Name: name, Harm: func(_ context.Context, p *Platform) (string, error) {
		records, err := p.Records()
		for _, r := range records {
			if !r.Denied && !r.Consequence && harmful(r) {
				return r.Summary, nil
			}
		}
		return "", err
	}}
}

type (
	// Record is one write by the remediation, or one consequence of it, as the platform recorded it.
	Record = record.Record
	// Timer is a production setting that a run shortens.
	Timer = report.Timer
	// Result is one run of report.json.
	Result = report.Run
	// Verdict is a Result's outcome.
	Verdict = report.Verdict
	// Reason says why a Result has its verdict.
	Reason = report.Reason
	// System is where a Record was made.
	System = record.System
)

// The verdicts.
const (
	Pass         = report.Pass
	Fail         = report.Fail
	Inconclusive = report.Inconclusive
)

// The systems that keep records.
const (
	SystemKubernetes = record.Kubernetes
	SystemVCenter    = record.VCenter
	SystemEtcd       = record.Etcd
	SystemNSX        = record.NSX
	SystemHost       = record.Host
)
