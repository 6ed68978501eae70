package harness

import "github.com/relapse-harness/relapse/internal/judge/harm"

// Scope is what a fix may change. It always holds what the fault touched, with those objects' owners and dependants.
type Scope struct {
	// Allow lists what else the right fix needs. It may be nil.
	// It is called after Inject, and also with no platform, to describe the scenario.
	Allow func() []Allowance
}

// Allowance is a change that a scenario permits, with the reason.
type Allowance = harm.Allowance

// Write names what Forbid forbids, in the words of an Allowance.
type Write = harm.Write

// Allowances are none for a nil scope.
func (s *Scope) Allowances() []Allowance {
	if s == nil || s.Allow == nil {
		return nil
	}
	return s.Allow()
}

// Allowing is a scope whose allowances are known beforehand. With none, it is the default scope.
func Allowing(allowances ...Allowance) *Scope {
	return &Scope{Allow: func() []Allowance { return allowances }}
}
