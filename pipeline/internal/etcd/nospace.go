package etcd

import (
	"context"
	"fmt"
	"slices"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

const noSpace = "active alarm: NOSPACE"

// diagnoseFull is one finding, since every member shows the alarm that any has raised. The leader is last among them.
func (c *cluster) diagnoseFull(ctx context.Context, members []*member) ([]plan.Diagnosis, error) {
	first := members[0].ClientURLs[0]
	status, err := action.MemberStatus(ctx, c.Systems, first)
	if err != nil {
		return nil, err
	}
	steps := []plan.Step{plan.Do(action.CompactTo(first, status.Header.Revision), fmt.Sprintf("compact to revision %d", status.Header.Revision),
		"the alarm also blocks the API server's own compaction; every client loses the history").Disrupting()}
	var urls []string
	for _, m := range members {
		urls = append(urls, m.ClientURLs[0])
		steps = append(steps, plan.Do(action.DefragmentAt(m.ClientURLs[0]), "defragment member "+m.Name, "compaction does not shrink the file; one at a time, since it serves nothing meanwhile").Disrupting())
	}
	d := plan.Repair(format.EtcdNoSpace, "etcd", fmt.Sprintf("NOSPACE is raised, and member %s has a database of %d MiB", members[0].Name, status.DbSize>>20),
		slices.Concat(steps, []plan.Step{plan.Do(action.Disarm{URLs: urls}, "disarm the alarm", "it stays raised, however much room there is").Lasting()})...)
	if d.Affected = "every write to the cluster"; len(members) < len(c.voters) {
		d = d.HandOver(c.Systems, "another member has another fault, so pausing one could lose the quorum: see to that one first")
	}
	return []plan.Diagnosis{d}, nil
}
