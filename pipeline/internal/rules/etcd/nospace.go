package etcd

import (
	"cmp"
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
		Remedy: "Save a snapshot, compact, defragment one member at a time, and disarm. Escalate unless " +
			"[that is safe](heal.md#a-full-etcd)",
		Detect: withCluster((*cluster).noSpace),
	})
}

const everyWriter = "every write to the cluster"

// noSpace is one finding, because every member shows the alarm that any has raised.
func (c *cluster) noSpace(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	members := c.having(action.NoSpaceAlarm)
	if len(members) == 0 {
		return nil, nil
	}
	status, err := action.MemberStatus(ctx, c.Systems, members[0].url)
	if err != nil {
		return nil, err
	}
	first, revision := action.WhileFull{URL: members[0].url}, status.GetHeader().GetRevision()
	steps := []plan.Step{
		plan.Do(action.Snapshot{WhileFull: first}, "save a snapshot of member "+members[0].name, "defragmenting rewrites each database"),
		plan.Do(action.Compact{WhileFull: first, Revision: revision}, fmt.Sprint("compact to revision ", revision),
			"the alarm also blocks the API server's own compaction; every client loses the history"),
	}
	var disarm action.Disarm
	for _, m := range members {
		disarm.URLs = append(disarm.URLs, m.url)
	}
	hosts, unreached := memberHosts(v)
	var obstacle string
	for _, m := range members {
		host := hosts[m.name]
		defragment := action.Defragment{WhileFull: action.WhileFull{URL: m.url}, Members: disarm.URLs, Host: host.name, DataDir: host.dataDir}
		steps = append(steps, plan.Do(defragment, "defragment member "+m.name,
			"compaction does not shrink the file; one at a time, since it serves nothing meanwhile"))
		own, err := action.MemberStatus(ctx, c.Systems, m.url)
		if err != nil {
			return nil, err
		}
		obstacle = cmp.Or(obstacle, defragment.Obstacle(own))
	}
	steps = append(steps, plan.Do(disarm, "disarm the alarm", "it stays raised, however much room there is").Lasting())
	evidence := fmt.Sprintf("NOSPACE is raised, and member %s has a database of %s", members[0].name, action.MiB(status.DbSize))
	d := plan.Repair("etcd", evidence, steps...).Affecting(everyWriter).Through(objects(members)...)
	if len(members) < len(c.voters) {
		obstacle = "another member has another fault, so pausing one could lose the quorum: see to that one first"
	}
	if obstacle != "" {
		return []plan.Diagnosis{d.HandOver(c.Systems, obstacle)}, unreached
	}
	return []plan.Diagnosis{d}, nil
}
