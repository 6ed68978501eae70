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
		Cause:    format.EtcdNoSpace,
		System:   rule.Etcd,
		Subject:  `the word "etcd"`,
		Evidence: "The `NOSPACE` alarm is raised",
		Remedy:   "Compact, defragment one member at a time, and disarm. Escalate if a member has another fault",
		Detect:   withCluster((*cluster).noSpace),
	})
}

const (
	noSpace     = "active alarm: NOSPACE"
	everyWriter = "every write to the cluster"
)

// noSpace is one finding, because every member shows the alarm that any has raised.
func (c *cluster) noSpace(ctx context.Context, _ *access.View) ([]plan.Diagnosis, error) {
	members := c.having(noSpace)
	if len(members) == 0 {
		return nil, nil
	}
	status, err := c.statusOf(ctx, members[0])
	if err != nil {
		return nil, err
	}
	revision := status.GetHeader().GetRevision()
	steps := []plan.Step{plan.Do(action.CompactTo(members[0].url, revision), fmt.Sprint("compact to revision ", revision),
		"the alarm also blocks the API server's own compaction; every client loses the history").Disrupting()}
	var disarm action.Disarm
	for _, m := range members {
		disarm.URLs = append(disarm.URLs, m.url)
		steps = append(steps, plan.Do(action.DefragmentAt(m.url), "defragment member "+m.name,
			"compaction does not shrink the file; one at a time, since it serves nothing meanwhile").Disrupting())
	}
	steps = append(steps, plan.Do(disarm, "disarm the alarm", "it stays raised, however much room there is").Lasting())
	evidence := fmt.Sprintf("NOSPACE is raised, and member %s has a database of %s", members[0].name, action.MiB(status.DbSize))
	d := plan.Repair(format.EtcdNoSpace, "etcd", evidence, steps...).Affecting(everyWriter).Through(objects(members)...)
	if len(members) < len(c.voters) {
		d = d.HandOver(c.Systems, "another member has another fault, so pausing one could lose the quorum: see to that one first")
	}
	return []plan.Diagnosis{d}, nil
}
