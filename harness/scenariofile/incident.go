package scenariofile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
	"github.com/relapse-harness/relapse/harness/scenariofile/step"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/pipeline/format"
)

const (
	maxWorkers = 9
	maxPasses  = 100
	// minQuota is what an empty cluster needs, with room to spare.
	minQuota = 8 << 20
)

func (c compiler) incident(v Variant) harness.Incident {
	c.Require(v.Place, len(v.Fault) > 0, "there is no fault")
	c.Require(v.Place, v.Signature != nil, "there is no signature, so nothing would show that the incident happened")
	c.Require(v.Place, len(v.Checks) > 0, "there is no check, so no remediation could fail")
	if c.Err != nil {
		return harness.Incident{}
	}
	hasWords := len(v.Signature.Words()) > 0
	c.Require(v.Signature.Place, hasWords, "the signature needs shows or failsWith, with the words of the incident's error")
	c.Needs = c.needs(cmp.Or(v.Needs, &Needs{}))
	c.SubjectAt = v.Fault[len(v.Fault)-1].Place

	setup := c.Phase(v.Setup).Quiet()
	firstWork, background := c.background(v.Background)
	inject, expected := c.fault(v)
	invariants := c.invariants(v.Invariants)
	var provoke harness.Step
	if len(v.Provoke) > 0 {
		provoke = c.Phase(v.Provoke).Quiet()
	}
	incident := harness.Incident{
		Setup:         kit.InOrder(setup, firstWork, kit.InOrder(invariants.afterSetup...)),
		Background:    background,
		Inject:        kit.InOrder(inject, kit.InOrder(invariants.afterFault...)),
		Provoke:       provoke,
		Signature:     c.Step(once(*v.Signature)),
		Churn:         c.churn(v.Incident),
		Expected:      expected,
		Checks:        c.checks(v.Checks),
		Scope:         harness.Allowing(v.Scope.Allow...),
		Invariants:    invariants.all,
		Gauges:        c.gauges(),
		Persist:       cmp.Or(time.Duration(c.file.Persist), time.Second),
		Hold:          cmp.Or(time.Duration(c.file.Hold), 2*time.Second),
		RecoverWithin: time.Duration(c.file.RecoverWithin),
	}
	if v.Page != nil {
		c.Require(v.Page.Place, len(v.Page.Words()) > 0, "the page needs shows or failsWith, with the words that users see")
		incident.Page = c.Step(once(*v.Page))
	}
	// The steps have added to the needs.
	incident.Needs = c.Needs
	return incident
}

// once is a step that is tried once, for a caller that wants to know whether it passes now.
func once(s step.Step) step.Step {
	s.Wait = false
	return s
}

func (c compiler) churn(in Incident) harness.Churn {
	churn := harness.Churn{Exempt: in.Churn.Exempt}
	if signature := in.Churn.Signature; signature != nil {
		c.Require(signature.Place, len(signature.Words()) > 0, "the signature needs shows or failsWith, with the words of the incident's error")
		churn.Signature = c.Step(once(*signature))
	}
	if len(in.Churn.Steps) > 0 {
		churn.Steps = c.Phase(in.Churn.Steps).Quiet()
	}
	if in.Churn.Provoke != nil {
		churn.Provoke, churn.SkipProvoke = c.Phase(in.Churn.Provoke).Quiet(), len(in.Churn.Provoke) == 0
		return churn
	}
	// A step that only looks is there to see the fault bite, which it no longer does.
	var again []harness.Step
	for _, s := range in.Provoke {
		if !s.Judges() {
			again = append(again, c.Phase([]step.Step{once(s)}).Quiet())
		}
	}
	churn.SkipProvoke = len(again) == 0
	if len(again) > 0 {
		churn.Provoke = func(ctx context.Context, p *harness.Platform) (err error) {
			// One step may find its object gone, and the next still provoke the fault.
			for _, provoke := range again {
				err = errors.Join(err, provoke(ctx, p))
			}
			return err
		}
	}
	return churn
}

func (c compiler) needs(n *Needs) harness.Needs {
	c.Require(n.Place, n.Workers >= 0 && n.Workers <= maxWorkers, fmt.Sprintf("workers must be from 0 to %d", maxWorkers))
	c.Require(n.Place, !n.NSX || n.Workers > 0, "nsx needs at least one worker")
	c.Require(n.Place, n.EtcdQuota == 0 || n.EtcdQuota >= minQuota, "etcdQuota must be 8Mi or more")
	c.Require(n.Place, slices.Contains([]int{0, 1, 3}, n.ControlPlanes), "controlPlanes must be 1 or 3")
	needs := n.Needs
	if has := c.file.Distributions; len(has) > 0 {
		c.Require(n.Place, !n.BOSH, "leave out bosh: with the key distributions, tkgi has it and kubeadm does not")
		needs.BOSH = c.Site.Among(has...) == harness.TKGI
		c.Require(n.Place, needs.BOSH || !n.NSX, "nsx exists only under tkgi")
	}
	return needs
}

// background also returns a step that does each piece of work once, so that work which can never pass is noticed.
func (c compiler) background(work []Work) (once, repeatedly harness.Step) {
	if len(work) == 0 {
		return nil, nil
	}
	var firsts, loops []harness.Step
	for _, w := range work {
		act := c.work(w)
		pause := cmp.Or(time.Duration(w.Every), time.Second)
		var due harness.Step
		if w.When != nil {
			due = c.Await(*w.When)
		}
		firsts = append(firsts, act)
		loops = append(loops, func(ctx context.Context, p *harness.Platform) error {
			for poll.Pause(ctx, pause) {
				if due == nil || due(ctx, p) == nil {
					tryWork(ctx, p, act)
				}
			}
			return nil
		})
	}
	return kit.InOrder(firsts...), kit.Together(loops...)
}

func (c compiler) work(w Work) harness.Step {
	act := c.Phase([]step.Step{w.Step}).Quiet()
	if w.When == nil {
		return act
	}
	condition := c.Phase([]step.Step{*w.When}).Quiet()
	c.Require(w.When.Place, w.When.Judges(), "when needs a step that can be false: use cel, shows or failsWith")
	return func(ctx context.Context, p *harness.Platform) error {
		err := condition(ctx, p)
		if _, isFalse := errors.AsType[kit.Damage](err); isFalse {
			return nil
		}
		if err != nil {
			return err
		}
		return act(ctx, p)
	}
}

// tryWork gives up on a try that the fault holds up, as a user would. The checks judge whether such work succeeds.
func tryWork(ctx context.Context, p *harness.Platform, act harness.Step) {
	ctx, cancel := context.WithTimeout(ctx, p.Paced(10*time.Second))
	defer cancel()
	_ = act(ctx, p)
}

func (c compiler) fault(v Variant) (inject harness.Step, expected func() []format.Finding) {
	breaks := c.Phase(v.Fault)
	last := v.Fault[len(v.Fault)-1]
	for _, f := range v.Findings {
		c.Refuse(f.Place, f.Cause.Check())
		c.Require(f.Place, f.SeenAs == nil || f.SeenAs.Symptom.IsSymptom(), "seenAs needs one of the symptoms in docs/causes.md")
		c.Require(f.Place, f.Subject != "" || last.HasOutput(),
			"a finding needs a subject, unless the fault's last step has one as its output")
	}
	var output string
	inject = func(ctx context.Context, p *harness.Platform) (err error) {
		output, err = breaks(ctx, p)
		return err
	}
	expected = func() (findings []format.Finding) {
		for _, f := range v.Findings {
			subject := cmp.Or(string(f.Subject), strings.TrimSpace(output))
			findings = append(findings, format.Finding{Cause: f.Cause, Subject: subject, Escalate: f.Escalate, SeenAs: f.SeenAs})
		}
		return findings
	}
	return inject, expected
}

func (c compiler) checks(checks []Check) []harness.Check {
	var compiled []harness.Check
	for i, check := range checks {
		repeated := slices.ContainsFunc(checks[:i], func(other Check) bool { return other.Name == check.Name })
		c.Require(check.Place, check.Name != "", "a check needs a name")
		c.Require(check.Place, !repeated, "another check has this name")
		c.Require(check.Place, check.Passes >= 0 && check.Passes <= maxPasses, fmt.Sprintf("passes must be from 1 to %d", maxPasses))
		compiled = append(compiled, harness.Check{
			Name: string(check.Name), Public: check.Public, Passes: check.Passes, Costly: check.Costly, Run: c.Step(check.Step).Quiet(),
		})
	}
	return compiled
}

func (c compiler) gauges() []harness.Gauge {
	var compiled []harness.Gauge
	for _, gauge := range c.file.Gauges {
		c.Require(gauge.Place, gauge.Name != "", "a gauge needs a name")
		read := c.Number(gauge.Place, gauge.CEL, gauge.Get)
		compiled = append(compiled, harness.Gauge{Name: string(gauge.Name), Public: gauge.Public, Read: read})
	}
	return compiled
}
