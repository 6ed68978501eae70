package etcd

import (
	"context"
	"fmt"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "etcd-live-objects",
		System:   rule.Etcd,
		Subject:  `the word "etcd"`,
		Evidence: "The `NOSPACE` alarm is raised, and the present values of the keys take over two thirds of the quota",
		Remedy:   "Escalate, with the prefixes that take the most room",
		Refines:  []format.Cause{format.EtcdNoSpace},
		Detect:   withCluster((*cluster).liveObjects),
	})
}

func (c *cluster) liveObjects(ctx context.Context, _ *access.View) ([]plan.Diagnosis, error) {
	members := c.having(action.NoSpaceAlarm)
	if len(members) == 0 {
		return nil, nil
	}
	status, err := action.MemberStatus(ctx, c.Systems, members[0].url)
	if err != nil {
		return nil, err
	}
	usage, err := action.MeasureKeys(ctx, c.Systems, members[0].url)
	if err != nil {
		// etcd's own permissions may let a client maintain it, and not read its keys.
		return nil, plan.Unseen("whether live keys or history fill etcd: " + err.Error())
	}
	quota, err := action.MemberQuota(ctx, c.Systems, members[0].url, status)
	if err != nil {
		// The alarm was raised when the database reached the quota.
		quota = status.DbSize
	}
	if quota < 0 {
		return nil, nil
	}
	if action.HasRoom(usage.Bytes, quota) {
		if usage.Partial {
			return nil, plan.Unseen("whether live keys or history fill etcd: there are too many to read, and " + usage.Largest())
		}
		return nil, nil
	}
	evidence := fmt.Sprintf("NOSPACE is raised, and live keys take %s of a quota of %s, which compaction cannot free; %s",
		action.MiB(usage.Bytes), action.MiB(quota), usage.Largest())
	advice := "have their owner delete them, or raise --quota-backend-bytes; then heal again to compact, defragment and disarm"
	d := plan.Escalate("etcd", evidence, advice, "etcdctl endpoint status -w table", "etcdctl get --prefix --keys-only PREFIX")
	return []plan.Diagnosis{d.Affecting(everyWriter).Through(objects(members)...)}, nil
}
