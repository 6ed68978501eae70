package etcd

import (
	"cmp"
	"context"
	"fmt"

	"github.com/relapse-harness/relapse/internal/client/etcdclient"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "etcd-slow-disk",
		System:   rule.Etcd,
		Subject:  "the member's host, or the member's name if it has none",
		Evidence: "At least half of a member's recent syncs of its write-ahead log, and at least two, took longer than 128 ms",
		Remedy:   "Escalate, with the command that moves the leadership to another member",
		Explains: []format.Cause{format.EtcdMemberUnhealthy, rule.EtcdNoLeader},
		Detect:   detectSlowDisk,
	})
}

func detectSlowDisk(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	c, err := statuses(v)
	if err != nil {
		return nil, err
	}
	return rule.Each(c.answered, func(a answer) (*plan.Diagnosis, error) {
		syncs, err := recentSyncs(ctx, v, a.endpoint)
		if err != nil {
			return nil, plan.Unseen(fmt.Sprintf("the disk of member %s: %v", a.name(), err))
		}
		if syncs.Slow < 2 || 2*syncs.Slow < syncs.All {
			return nil, nil
		}
		return new(slowDisk(v, a, syncs)), nil
	})
}

// recentSyncs takes a second reading only if any sync has ever been slow. For a member that is nearly idle, it has the totals.
func recentSyncs(ctx context.Context, v *access.View, endpoint string) (etcdclient.Syncs, error) {
	config, err := v.EtcdTLS()
	if err != nil {
		return etcdclient.Syncs{}, err
	}
	first, err := etcdclient.ReadSyncs(ctx, config, endpoint)
	if err != nil || first.Slow == 0 {
		return first, err
	}
	if !poll.Pause(ctx, v.SecondLook) {
		return first, ctx.Err()
	}
	total, err := etcdclient.ReadSyncs(ctx, config, endpoint)
	if total.All < first.All+2 {
		return total, err
	}
	return etcdclient.Syncs{All: total.All - first.All, Slow: total.Slow - first.Slow}, err
}

func slowDisk(v *access.View, a answer, syncs etcdclient.Syncs) plan.Diagnosis {
	hosts, _ := memberHosts(v) // Without its host, the member's name has to do.
	evidence := fmt.Sprintf("%.0f of the last %.0f syncs of member %s took longer than %s", syncs.Slow, syncs.All, a.name(),
		etcdclient.SlowSync)
	advice := "find what else uses that disk, or give the member a faster one. Restarts and longer timeouts make no write quicker"
	affected, commands := "the clients of that member", []string{showHealth}
	if a.leads() && len(a.members) > 1 {
		evidence, affected = evidence+", and it leads", everyWriter
		advice += ". Meanwhile have a member with a good disk lead"
		commands = append(commands, "etcdctl member list", "etcdctl move-leader MEMBER_ID")
	}
	d := plan.Escalate(cmp.Or(hosts[a.name()].name, a.name()), evidence, advice, commands...)
	return d.Affecting(affected).Through(plan.Object{Kind: "EtcdMember", Name: a.name()})
}
