package etcd

import (
	"context"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    format.EtcdBadKeypair,
		System:   rule.Etcd,
		Subject:  "the member's host, such as master/1 or control-plane-1",
		Evidence: "A new connection gets `tls: internal error`, and the key on the member's disk does not match its certificate",
		Remedy:   "Escalate, because the member would not come back from a restart",
		Detect:   withCluster((*cluster).badKeypair),
	})
}

func (c *cluster) badKeypair(_ context.Context, v *access.View) (found []plan.Diagnosis, _ error) {
	members, unchecked := refusingMembers(v)
	for _, m := range members {
		if m.pairMatches {
			continue
		}
		d := plan.Escalate(m.host.name, m.evidence()+", and its key on disk does not match its certificate",
			"do not restart it, as it would not come back: issue a new pair first",
			c.Remote(m.host.name, m.host.pair.ShowCertificate()), c.Remote(m.host.name, m.host.pair.ShowKey()))
		found = append(found, d.Affecting(c.affected()).Through(m.object()))
	}
	return found, unchecked
}
