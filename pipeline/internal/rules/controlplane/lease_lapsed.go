package controlplane

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    rule.LeaderLeaseLapsed,
		System:   rule.ControlPlane,
		Symptom:  true,
		Subject:  "kube-controller-manager or kube-scheduler",
		Evidence: "Nobody renews the component's lease, by the cluster's clock, and no other replica takes it",
		Reads:    []string{"leases.coordination.k8s.io", "pods"},
		Explains: []format.Cause{rule.DeletionStuck, rule.SchedulerStalled},
		Detect:   detectLapsed,
	})
}

// takeOver is how long another replica may need to notice that a lease has run out.
const takeOver = 5 * time.Second

const errNoLeases = plan.Unseen("whether controller-manager and the scheduler run: they hold no leases")

var lapsedLeases = access.FromCluster(func(ctx context.Context, v *access.View) ([]coordinationv1.Lease, error) {
	leases, err := access.LeaderLeases(ctx, v.Kube)
	if err == nil && len(leases) == 0 {
		return nil, errNoLeases
	}
	lapsed := rule.Where(leases, func(lease coordinationv1.Lease) bool { return access.Overdue(&lease, v.LeaseTime()) > 0 })
	if !slices.ContainsFunc(lapsed, func(lease coordinationv1.Lease) bool { return access.Overdue(&lease, v.LeaseTime()) < takeOver }) {
		return lapsed, err
	}
	_, err = v.Persists(ctx, func() (_ bool, err error) {
		lapsed, err = v.Lapsed(ctx)
		return len(lapsed) > 0, err
	})
	return lapsed, err
})

func lapseOf(v *access.View, lease coordinationv1.Lease) string {
	holder := cmp.Or(ptr.Deref(lease.Spec.HolderIdentity, ""), "nobody")
	return fmt.Sprintf("its lease was last renewed %s ago, and is held by %s", rule.Age(v.Since(lease.Spec.RenewTime.Time)), holder)
}

// staticPods names a component's pods as kubeadm does.
func staticPods(v *access.View, component string) (chain []plan.Object) {
	chain = []plan.Object{{Kind: "Lease", Name: component}}
	pods, _ := access.Pods(v) // The rules about workloads report the error.
	for _, pod := range pods {
		if pod.Namespace == metav1.NamespaceSystem && pod.Labels["component"] == component {
			chain = append(chain, workload.ObjectOf("Pod", pod))
		}
	}
	return chain
}

func showLog(v *access.View, component string) string {
	return v.Kubectl("logs", "-n", metav1.NamespaceSystem, "-l", "component="+component, "--tail=20")
}

func detectLapsed(_ context.Context, v *access.View) (found []plan.Diagnosis, err error) {
	lapsed, err := lapsedLeases(v)
	for _, lease := range lapsed {
		affected := "every workload: no pod is created or replaced"
		if lease.Name == "kube-scheduler" {
			affected = "every new pod: none gets a node"
		}
		d := plan.Escalate(lease.Name, lapseOf(v, lease), "read its log on a control-plane node", showLog(v, lease.Name))
		d = d.Since(lease.Spec.RenewTime.Time)
		found = append(found, d.Affecting(affected).Through(staticPods(v, lease.Name)...).Blaming(plan.AnyCauseIn(rule.Etcd),
			plan.AnyFindingOf(format.WebhookStarvesLeases), plan.AnyFindingOf(rule.EtcdNoLeader), plan.AnyFindingOf(listStorm)))
	}
	return found, err
}
