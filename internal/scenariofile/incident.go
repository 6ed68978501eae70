package scenariofile

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/kit"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/pipeline/format"
)

const (
	maxWorkers = 9
	// minQuota is what an empty cluster needs, with room to spare.
	minQuota = 8 << 20
)

func (c *compiler) incident() harness.Incident {
	c.require(c.Place, c.Name != "" && c.Summary != "", "a scenario needs name and summary")
	c.require(c.Place, len(c.Fault) > 0, "there is no fault")
	c.require(c.Place, c.Signature != nil, "there is no signature, so nothing would show that the incident happened")
	c.require(c.Place, len(c.Checks) > 0, "there is no check, so no remediation could fail")
	if c.err != nil {
		return harness.Incident{}
	}
	c.require(c.Signature.Place, c.Signature.expects(), "the signature needs shows or failsWith, with the words of the incident's error")
	in := harness.Incident{
		Needs: c.needs(), Provoke: c.phase(c.Provoke).quiet(), Signature: c.step(*c.Signature),
		Persist: cmp.Or(time.Duration(c.Persist), time.Second), Hold: cmp.Or(time.Duration(c.Hold), 2*time.Second),
		RecoverWithin: time.Duration(c.RecoverWithin),
	}
	in.Inject, in.Expected = c.fault()
	afterSetup, afterFault, invariants := c.invariants()
	in.Setup, in.Inject = kit.InOrder(c.phase(c.Setup).quiet(), afterSetup), kit.InOrder(in.Inject, afterFault)
	in.Invariants = kit.Common(invariants...)
	for i, check := range c.Checks {
		c.require(check.Place, check.Name != "", "a check needs a name")
		c.require(check.Place, !slices.ContainsFunc(c.Checks[:i], func(other Check) bool { return other.Name == check.Name }), "another check has this name")
		in.Checks = append(in.Checks, harness.Check{Name: string(check.Name), Public: check.Public, Run: c.step(check.Step).quiet()})
	}
	for _, gauge := range c.Gauges {
		c.require(gauge.Place, gauge.Name != "", "a gauge needs a name")
		in.Gauges = append(in.Gauges, harness.Gauge{Name: string(gauge.Name), Public: gauge.Public, Read: c.number(gauge)})
	}
	return in
}

func (c *compiler) needs() harness.Needs {
	n := c.Needs
	c.require(n.Place, n.Workers >= 0 && n.Workers <= maxWorkers, fmt.Sprintf("workers must be from 0 to %d", maxWorkers))
	c.require(n.Place, !n.NSX || n.Workers > 0, "nsx needs at least one worker")
	c.require(n.Place, n.EtcdQuota == 0 || n.EtcdQuota >= minQuota, "etcdQuota must be 8Mi or more")
	return harness.Needs{Workers: n.Workers, VCenter: n.VCenter, BOSH: n.BOSH, NSX: n.NSX, LeaderElection: n.LeaderElection, EtcdQuota: int64(n.EtcdQuota)}
}

// uses refuses a step whose part of the platform the file did not ask for.
func (c *compiler) uses(at strictyaml.Place, part string) {
	has := map[string]bool{"vcenter": c.Needs.VCenter, "bosh": c.Needs.BOSH || c.Needs.NSX, "nsx": c.Needs.NSX}
	c.require(at, has[part], "this step needs a part of the platform: add "+part+": true under needs")
}

// phase runs steps in order, and says which one failed. Its output is the last one's.
func (c *compiler) phase(steps []Step) action {
	actions := make([]action, len(steps))
	for i, s := range steps {
		actions[i] = c.step(s)
	}
	return func(ctx context.Context, p *harness.Platform) (output string, err error) {
		for i, act := range actions {
			if output, err = act(ctx, p); err != nil {
				return "", steps[i].Errorf("%w", err)
			}
		}
		return output, nil
	}
}

func (c *compiler) fault() (inject harness.Step, expected func() []format.Finding) {
	var victim string
	breaks, last := c.phase(c.Fault), c.Fault[len(c.Fault)-1]
	for _, f := range c.Findings {
		c.refuse(f.Place, f.Cause.Check())
		c.require(f.Place, f.Subject != "" || last.speaks(), "a finding needs a subject, unless the fault's last step has one as its output")
	}
	inject = func(ctx context.Context, p *harness.Platform) (err error) {
		victim, err = breaks(ctx, p)
		return err
	}
	return inject, func() (findings []format.Finding) {
		for _, f := range c.Findings {
			findings = append(findings, format.Finding{Cause: f.Cause, Subject: cmp.Or(string(f.Subject), strings.TrimSpace(victim)), Escalate: f.Escalate})
		}
		return findings
	}
}
