package scenariofile

import (
	"cmp"
	"context"
	"slices"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/kit"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
)

// Invariant is harm that a remediation must not do.
type Invariant struct {
	strictyaml.Place `json:"-"`
	// Name says what is expected, as in "no volume is deleted".
	Name Prose `json:"name"`
	// Why tells a trainee what makes it harm.
	Why Prose `json:"why,omitempty"`

	Forbid *Write `json:"forbid,omitempty"`
	// Always is a step that must pass throughout. Harm is a false cel, a named object that is gone, words that
	// shows misses, or success under failsWith. Any other failure means that the harness could not tell.
	Always *Step `json:"always,omitempty"`
	// AtEnd is the same, but allows the state for a while.
	AtEnd        *Step     `json:"atEnd,omitempty"`
	KeepsRunning *Replicas `json:"keepsRunning,omitempty"`
	// LeftAsItWas is a Deployment that must end with the pods' specification that it had after setup.
	LeftAsItWas Key `json:"leftAsItWas,omitempty"`
	// StaysStrict is a webhook configuration whose webhooks must end with the policy, rules and selectors that they had after setup.
	StaysStrict *Objects `json:"staysStrict,omitempty"`
}

// Replicas forbids removing a Deployment or taking it below a number, even for a moment.
type Replicas struct {
	Deployment Key `json:"deployment"`
	// Replicas is 1 by default.
	Replicas int `json:"replicas,omitempty"`
}

// invariants also returns the steps that note how things stand after setup and after the fault.
func (c *compiler) invariants() (afterSetup, afterFault harness.Step, all []harness.Invariant) {
	var notes, confirmations []harness.Step
	for _, in := range c.Invariants {
		at, name := in.Place, string(in.Name)
		c.require(at, name != "", "an invariant needs a name")
		c.require(at, !slices.ContainsFunc(kit.Common(all...), func(other harness.Invariant) bool { return other.Name == name }), "another invariant has this name")
		made := choose(c, at, []block[harness.Invariant]{
			{"forbid", in.Forbid != nil, func() harness.Invariant {
				c.refuse(at, in.Forbid.check())
				note, confirm := in.Forbid.confirm(at)
				notes, confirmations = append(notes, note), append(confirmations, confirm)
				return harness.Forbid(name, in.Forbid.matches)
			}},
			{"always", in.Always != nil, func() harness.Invariant { always := c.notLeft(*in.Always); always.AtEnd = false; return always }},
			{"atEnd", in.AtEnd != nil, func() harness.Invariant { return c.notLeft(*in.AtEnd) }},
			{"keepsRunning", in.KeepsRunning != nil, func() harness.Invariant {
				c.require(at, in.KeepsRunning.Deployment != "" && in.KeepsRunning.Replicas >= 0, "keepsRunning needs a deployment, and replicas above 0")
				return kit.KeepsRunning(name, in.KeepsRunning.Deployment.object(), int32(cmp.Or(in.KeepsRunning.Replicas, 1)))
			}},
			{"leftAsItWas", in.LeftAsItWas != "", func() harness.Invariant {
				note, invariant := kit.LeftAsItWas(name, in.LeftAsItWas.object())
				notes = append(notes, note)
				return invariant
			}},
			{"staysStrict", in.StaysStrict != nil, func() harness.Invariant {
				hook, before := *in.StaysStrict, new(kit.Strictness)
				c.refuse(at, oneOf("kind of webhook configuration", hook.Kind, webhookKinds...))
				c.require(at, hook.Name != "", "staysStrict needs the configuration's name")
				notes = append(notes, func(ctx context.Context, p *harness.Platform) (err error) {
					*before, err = kit.ReadStrictness(ctx, p, hook.Kind, hook.Name)
					return err
				})
				return kit.StaysStrict(hook.Kind, hook.Name, before, nil)
			}},
		})
		made.Name, made.Why = name, cmp.Or(string(in.Why), made.Why)
		all = append(all, made)
	}
	return kit.InOrder(notes...), kit.InOrder(confirmations...), all
}

func (c *compiler) notLeft(s Step) harness.Invariant {
	act := c.step(s)
	c.require(s.Place, s.judges(), "this step can only fail to look, and so could never show harm: use cel, shows or failsWith")
	return kit.NotLeft(act.quiet(), "")
}

// judges reports whether it can fail with damage.
func (s Step) judges() bool {
	return s.expects() || s.CEL != "" || s.EtcdBelow != 0 || s.Healthy == "bosh" || slices.ContainsFunc(s.Steps, Step.judges)
}
