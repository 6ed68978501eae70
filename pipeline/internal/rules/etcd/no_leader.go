package etcd

import (
	"context"
	"fmt"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    rule.EtcdNoLeader,
		System:   rule.Etcd,
		Symptom:  true,
		Subject:  `the word "etcd"`,
		Evidence: "No member that answers has a leader, for longer than an election takes",
		Explains: []format.Cause{format.EtcdMemberUnhealthy},
		Detect:   detectNoLeader,
	})
}

func detectNoLeader(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	c, err := statuses(v)
	if err != nil || c.hasLeader() {
		return nil, err
	}
	if !poll.Pause(ctx, v.SecondLook) {
		return nil, ctx.Err()
	}
	c, err = sortAnswers(askAll(ctx, v))
	if err != nil || c.hasLeader() {
		return nil, err
	}
	voters := len(rule.Where(c.answered[0].members, func(m *pb.Member) bool { return !m.IsLearner }))
	evidence := fmt.Sprintf("there is no leader: %s answered, and a quorum is %d of %d", text.Count(len(c.answered), "member"),
		voters/2+1, voters)
	for _, a := range c.silent {
		evidence += fmt.Sprintf("; %s: %v", a.endpoint, a.err)
	}
	d := plan.Escalate("etcd", evidence,
		"bring back the members that are away, or the network between them. Restart none that runs", showStatus)
	return []plan.Diagnosis{d.Affecting("every read and write of the cluster")}, nil
}
