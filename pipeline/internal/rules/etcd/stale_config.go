package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    format.EtcdStaleConfig,
		System:   rule.Etcd,
		Subject:  "the member's host, such as master/1 or control-plane-1",
		Evidence: "A new connection gets `tls: internal error`, and the key on the member's disk matches its certificate",
		Remedy:   "Restart one member at a time, the leader last. Escalate if another member may not be voting",
		Detect:   withCluster((*cluster).staleConfig),
	})
}

// refusing is a member that fails the TLS handshake, and what its host says.
type refusing struct {
	*member
	host        memberHost
	pairMatches bool
}

func (r refusing) evidence() string {
	return fmt.Sprintf("member %s answers %s", r.name, action.TLSAlert)
}

// refusingMembers leaves out a member whose host cannot be found or asked.
var refusingMembers = access.Shared(func(ctx context.Context, v *access.View) (found []refusing, unchecked error) {
	c, err := inspect(v)
	if err != nil || len(c.having(action.TLSAlert)) == 0 {
		return nil, err
	}
	hosts, unchecked := memberHosts(v)
	for _, m := range c.having(action.TLSAlert) {
		host, known := hosts[m.name]
		if !known {
			continue
		}
		matches, err := host.pair.Matches(ctx, c.Systems, host.name)
		if err != nil {
			unchecked = errors.Join(unchecked, err)
			continue
		}
		found = append(found, refusing{m, host, matches})
	}
	return found, unchecked
})

// staleConfig makes one plan for all such members, so that each restart waits for the one before.
func (c *cluster) staleConfig(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	members, unchecked := refusingMembers(v)
	d := plan.Diagnosis{Affected: c.affected()}
	for _, m := range members {
		if m.pairMatches {
			evidence := m.evidence() + ", though its files on disk are good"
			d = d.And(plan.Repair(m.host.name, evidence, c.restart(m)...)).Through(m.object())
		}
	}
	if len(d.Findings) == 0 {
		return nil, unchecked
	}
	masters, err := c.HostNames(ctx, format.RoleMaster)
	// A member that refuses new clients still votes.
	doubtful := slices.ContainsFunc(c.voters, func(m *member) bool { return m.health != nil && !m.has(action.TLSAlert) })
	switch {
	case doubtful:
		d = d.HandOver(c.Systems, "another member may not be voting, so a restart could lose the quorum: see to that one first")
	case len(masters) < len(c.voters):
		d = d.HandOver(c.Systems, "the target lacks the hosts of some members, so it cannot tell that a restart keeps the quorum")
	}
	return []plan.Diagnosis{d}, errors.Join(unchecked, err)
}

func (c *cluster) restart(m refusing) []plan.Step {
	const oneAtATime = "one at a time, since a sick member still votes"
	host, sick := m.host.name, action.Refusing{URL: m.url}
	for _, other := range c.voters {
		if other != m.member {
			sick.Others = append(sick.Others, other.url)
		}
	}
	// With fewer than three members, the cluster has no quorum without this one.
	losesQuorum := len(c.voters) < 3
	await := plan.Do(action.AwaitMember{URL: m.url}, "wait for the member on "+host, "it must be healthy before another stops").Lasting()
	if m.host.static {
		restart := plan.Do(action.RestartMember{Host: host, KeyPair: m.host.pair, Refusing: sick}, "restart etcd on "+host, oneAtATime)
		restart.Disruptive = losesQuorum
		return []plan.Step{restart, await}
	}
	stop := plan.Do(action.StopMember{Monit: action.Monit{Host: host, Job: "etcd"}, Refusing: sick}, "stop etcd on "+host, oneAtATime)
	stop.Disruptive = losesQuorum
	start := plan.Do(action.Monit{Host: host, Job: "etcd", Run: true}, "start etcd on "+host, "it then reads the files that are on disk")
	return []plan.Step{stop, start.Undoing(stop), await}
}
