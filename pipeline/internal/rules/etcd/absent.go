package etcd

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// absent lists the voting members that the others know and that take no connection.
// One that fails a handshake is running, and one at an address that the target does not name may only be out of reach.
func (c endpoints) absent() (members []*pb.Member) {
	if !c.hasLeader() {
		return nil
	}
	for _, m := range c.answered[0].members {
		gone := slices.ContainsFunc(c.silent, func(a answer) bool {
			return a.is(m) && !strings.Contains(a.err.Error(), "tls: ") && !strings.Contains(a.err.Error(), "x509: ")
		})
		if gone && !m.IsLearner {
			members = append(members, m)
		}
	}
	return members
}

// absentee is an absent member, and what its host says.
type absentee struct {
	*pb.Member
	// host is empty if every master has answered, and none is the member's.
	host string
	// stopped says how its etcd has been stopped, if it has. log is the end of its log.
	stopped, log string
	// empty is true if the host has said that it has none of the member's data.
	empty bool
	// static is true if it is a static pod.
	static bool
}

// absentees asks the hosts. Without the hosts there are none.
var absentees = access.Shared(func(ctx context.Context, v *access.View) (found []absentee, err error) {
	c, err := statuses(v)
	if len(c.absent()) == 0 {
		return nil, err
	}
	hosts, unreached := memberHosts(v)
	if len(hosts) == 0 {
		return nil, plan.Unseen("why a member of etcd is away: the target has no way to its host")
	}
	_, namedAfterHosts := hosts[c.answered[0].name()]
	for _, m := range c.absent() {
		host, known := hosts[m.Name]
		if !known && (unreached != nil || !namedAfterHosts) {
			continue
		}
		a := absentee{Member: m, host: host.name, static: host.static}
		if known {
			// A host that cannot say gives no evidence, and etcd-member-unhealthy then stands.
			a.stopped = host.stopped(ctx, v)
			a.log, _ = v.Run(ctx, host.name, host.showLog)
			a.empty = host.lacks(ctx, v, host.dataDir+"/member/wal")
		}
		found = append(found, a)
	}
	return found, nil
})

// forgotten has etcd's words for a member whose peers remember more than it does. They are in
// https://github.com/etcd-io/etcd/blob/main/server/etcdserver/bootstrap.go and https://github.com/etcd-io/raft/blob/main/log.go.
var forgotten = regexp.MustCompile(`member \w+ has already been bootstrapped|Was the raft log corrupted, truncated, or lost\?`)

func (a absentee) escalate(evidence, advice string, commands ...string) plan.Diagnosis {
	commands = append([]string{"etcdctl member list", fmt.Sprintf("etcdctl member remove %x", a.ID)}, commands...)
	d := plan.Escalate(cmp.Or(a.host, a.Name), evidence, advice, commands...)
	return d.Affecting("the cluster's tolerance of another failure, and any new member").
		Through(plan.Object{Kind: "EtcdMember", Name: a.Name})
}
