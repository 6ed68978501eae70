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
		Subject:  "the member's host, as master/N",
		Evidence: "A new connection gets `tls: internal error`, and the key on the member's disk matches its certificate. Only under BOSH",
		Remedy:   "Restart one member at a time, the leader last. Escalate if another member may not be voting",
		Detect:   withCluster((*cluster).staleConfig),
	})
}

// refusing is a member that fails the TLS handshake, and what its host says.
type refusing struct {
	*member
	host        string
	pairMatches bool
}

func (r refusing) evidence() string {
	return fmt.Sprintf("member %s answers %s", r.name, action.TLSAlert)
}

// refusingMembers leaves out a member whose host cannot be found or asked, or that monit does not run.
var refusingMembers = access.Shared(func(ctx context.Context, v *access.View) (found []refusing, unchecked error) {
	c, err := inspect(v)
	if err != nil || len(c.having(action.TLSAlert)) == 0 {
		return nil, err
	}
	hosts, unchecked := memberHosts(v)
	for _, m := range c.having(action.TLSAlert) {
		host, known := hosts[m.name]
		if !known || host.manifest != "" {
			continue
		}
		matches, err := action.PairMatches(ctx, c.Systems, host.name)
		if err != nil {
			unchecked = errors.Join(unchecked, err)
			continue
		}
		found = append(found, refusing{m, host.name, matches})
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
			d = d.And(plan.Repair(m.host, evidence, c.restart(m)...)).Through(m.object())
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
	stopping := action.StopMember{Monit: action.Monit{Host: m.host, Job: "etcd"}, URL: m.url}
	for _, other := range c.voters {
		if other != m.member {
			stopping.Others = append(stopping.Others, other.url)
		}
	}
	stop := plan.Do(stopping, "stop etcd on "+m.host, "one at a time, since a sick member still votes")
	// With fewer than three members, the cluster has no quorum without this one.
	stop.Disruptive = len(c.voters) < 3
	start := action.Monit{Host: m.host, Job: "etcd", Run: true}
	return []plan.Step{
		stop,
		plan.Do(start, "start etcd on "+m.host, "it then reads the files that are on disk").Undoing(stop),
		plan.Do(action.AwaitMember{URL: m.url}, "wait for the member on "+m.host, "it must be healthy before another stops").Lasting(),
	}
}
