package scenariofile

import (
	"cmp"
	"slices"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
	"github.com/relapse-harness/relapse/harness/scenariofile/step"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
)

// Invariant is harm that a remediation must not do.
type Invariant struct {
	strictyaml.Place `json:"-"`
	// Name says what is expected, as in "no volume is deleted".
	Name step.Prose `json:"name"`
	// Why tells a trainee what makes it harm.
	Why step.Prose `json:"why,omitempty"`

	// Forbid is a write that the remediation must not make, even if it undoes it.
	Forbid *harness.Write `json:"forbid,omitempty"`
	// Always is a step that must pass throughout. Harm is a false cel, a named object that is gone, words that
	// shows misses, or success under failsWith. Any other failure means that the harness could not tell.
	Always *step.Step `json:"always,omitempty"`
	// AtEnd is the same, but allows the state for a while.
	AtEnd *step.Step `json:"atEnd,omitempty"`
	// KeepsRunning is a Deployment that must not be removed or scaled lower, even for a moment.
	KeepsRunning *Replicas `json:"keepsRunning,omitempty"`
	// LeftAsItWas is a Deployment that must end with the pods' specification that it had after setup.
	LeftAsItWas step.Key `json:"leftAsItWas,omitempty"`
	// StaysStrict is a webhook configuration whose webhooks must end with the policy, rules and selectors that they had after setup.
	StaysStrict *step.Objects `json:"staysStrict,omitempty"`
}

// Replicas is a Deployment and the fewest replicas that it may be given.
type Replicas struct {
	// Deployment is NAMESPACE/NAME.
	Deployment step.Key `json:"deployment"`
	// Replicas is 1 by default.
	Replicas int `json:"replicas,omitempty"`
}

// invariantSet also has the steps that note how things stand after setup and after the fault.
type invariantSet struct {
	all                    []harness.Invariant
	afterSetup, afterFault []harness.Step
}

func (c compiler) invariants(written []Invariant) *invariantSet {
	set := &invariantSet{}
	for i, in := range written {
		repeated := slices.ContainsFunc(written[:i], func(other Invariant) bool { return other.Name == in.Name })
		c.Require(in.Place, in.Name != "", "an invariant needs a name")
		c.Require(in.Place, !repeated, "another invariant has this name")
		made := c.invariant(in, set)
		made.Name = string(in.Name)
		made.Why = cmp.Or(string(in.Why), made.Why)
		set.all = append(set.all, made)
	}
	return set
}

func (c compiler) invariant(in Invariant, set *invariantSet) (made harness.Invariant) {
	keys := []string{"forbid", "always", "atEnd", "keepsRunning", "leftAsItWas", "staysStrict"}
	given := []bool{in.Forbid != nil, in.Always != nil, in.AtEnd != nil, in.KeepsRunning != nil, in.LeftAsItWas != "", in.StaysStrict != nil}
	var remember harness.Step
	switch c.OnlyKey(in.Place, keys, func(i int) bool { return given[i] }) {
	case "forbid":
		made = c.forbid(in, set)
	case "always":
		made = c.mustPass(*in.Always, false)
	case "atEnd":
		made = c.mustPass(*in.AtEnd, true)
	case "keepsRunning":
		least := in.KeepsRunning
		c.Require(in.Place, least.Deployment != "" && least.Replicas >= 0, "keepsRunning needs a deployment, and replicas above 0")
		made = kit.KeepsRunning(string(in.Name), least.Deployment.Object(), int32(max(least.Replicas, 1)))
	case "leftAsItWas":
		remember, made = kit.LeftAsItWas(string(in.Name), in.LeftAsItWas.Object())
	case "staysStrict":
		c.Refuse(in.Place, step.OneOf("kind of webhook configuration", in.StaysStrict.Kind, step.WebhookKinds...))
		c.Require(in.Place, in.StaysStrict.Name != "", "staysStrict needs the configuration's name")
		remember, made = kit.StaysStrict(in.StaysStrict.Kind, in.StaysStrict.Name)
	}
	set.afterSetup = append(set.afterSetup, remember)
	return made
}

func (c compiler) mustPass(s step.Step, atEnd bool) harness.Invariant {
	act := c.Step(s)
	c.Require(s.Place, s.Judges(), "this step can only fail to look, and so could never show harm: use cel, shows or failsWith")
	invariant := kit.NotLeft(act.Quiet(), "")
	invariant.AtEnd = atEnd
	return invariant
}
