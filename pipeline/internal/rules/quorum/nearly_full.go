package quorum

import (
	"context"
	"fmt"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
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

func detectNearlyFull(_ context.Context, v *access.View) ([]plan.Diagnosis, error) {
	c, err := statuses(v)
	for _, a := range c.answered {
		s := a.status
		if s.DbSizeQuota <= 0 {
			return nil, plan.Unseen("etcd's room: it does not report its quota, as versions before 3.6 do not")
		}
		if s.DbSize*10 < s.DbSizeQuota*9 && s.DbSizeInUse*10 < s.DbSizeQuota*8 {
			continue
		}
		evidence := fmt.Sprintf("member %s has a database of %d MiB, with %d MiB in use, and a quota of %d MiB", a.name(),
			s.DbSize>>20, s.DbSizeInUse>>20, s.DbSizeQuota>>20)
		d := plan.Escalate(nearlyFull, "etcd", evidence, "delete what is not needed, and then compact and defragment one member at a time",
			"etcdctl endpoint status --cluster -w table", v.Kubectl("get", "--raw",
				"/metrics")+" | grep -E '^apiserver_(storage|resource)_objects'")
		return []plan.Diagnosis{d.Affecting("every write to the cluster, once it is full")}, nil
	}
	return nil, err
}
