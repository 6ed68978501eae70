package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/relapse-harness/relapse/internal/client/etcdclient"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    format.EtcdMemberUnhealthy,
		System:   rule.Etcd,
		Symptom:  true,
		Subject:  "the member's name",
		Evidence: "A voting member fails a linearizable read over a new connection, or has an alarm",
		Remedy:   "Escalate",
		Detect:   withCluster((*cluster).unhealthy),
	})
}

func (c *cluster) unhealthy(context.Context, *access.View) (found []plan.Diagnosis, unchecked error) {
	for _, m := range c.voters {
		if m.health == nil {
			continue
		}
		if errors.Is(m.health, etcdclient.ErrNoConnection) && !slices.Contains(c.Etcd.Endpoints, m.url) {
			const why = "member %s advertises an address that the target does not name, and that may not be reachable from here: %w"
			unchecked = errors.Join(unchecked, fmt.Errorf(why, m.name, m.health))
			continue
		}
		advice := "read its log"
		switch {
		case m.has(action.TLSAlert):
			advice = "if its key on disk matches its certificate, restart it, one member at a time"
		case m.has(expired):
			advice = "check this machine's clock, and renew the certificate on its own host; " +
				"a restart would cut off the clients that are left"
		}
		d := plan.Escalate(m.name, m.health.Error(), advice, showHealth, "etcdctl alarm list")
		found = append(found, d.Affecting(c.affected()).Through(m.object()))
	}
	return found, unchecked
}
