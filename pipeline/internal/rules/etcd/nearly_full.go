package etcd

import (
	"context"
	"errors"
	"fmt"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

const nearlyFull = "etcd-nearly-full"

func init() {
	rule.Register(rule.Rule{
		Cause:    nearlyFull,
		System:   rule.Etcd,
		Symptom:  true,
		Subject:  `the word "etcd"`,
		Evidence: "A member's database takes nine tenths of its quota, or its live data takes eight tenths",
		Detect:   detectNearlyFull,
	})
}

func detectNearlyFull(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	c, err := statuses(v)
	found, unseen := rule.Each(c.answered, func(a answer) (*plan.Diagnosis, error) { return diagnoseRoom(ctx, v, a) })
	// The members hold the same data, so the first that is nearly full stands for them all.
	return found[:min(len(found), 1)], errors.Join(err, unseen)
}

func isNearlyFull(s *pb.StatusResponse, quota int64) bool {
	return s.DbSize*10 >= quota*9 || s.DbSizeInUse*10 >= quota*8
}

func diagnoseRoom(ctx context.Context, v *access.View, a answer) (*plan.Diagnosis, error) {
	s := a.status
	quota, err := action.MemberQuota(ctx, v.Systems, a.endpoint, s)
	if err != nil {
		return nil, plan.Unseen(fmt.Sprintf("the room of member %s: %v", a.name(), err))
	}
	unlimited := quota < 0
	if unlimited || !isNearlyFull(s, quota) {
		return nil, nil
	}
	evidence := fmt.Sprintf("member %s has a database of %d MiB, with %d MiB in use, and a quota of %d MiB", a.name(),
		s.DbSize>>20, s.DbSizeInUse>>20, quota>>20)
	d := plan.Escalate("etcd", evidence, "delete what is not needed, and then compact and defragment one member at a time", showStatus,
		v.Kubectl("get", "--raw", "/metrics")+" | grep -E '^apiserver_(storage|resource)_objects'")
	return new(d.Affecting("every write to the cluster, once it is full")), nil
}
