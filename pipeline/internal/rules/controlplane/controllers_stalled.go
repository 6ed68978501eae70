package controlplane

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "controllers-stalled",
		System:   rule.ControlPlane,
		Symptom:  true,
		Subject:  `the word "kube-controller-manager"`,
		Evidence: "In a cluster without leader election, a change to a Deployment goes unnoticed by its controller",
		Reads:    []string{"deployments.apps", "leases.coordination.k8s.io"},
		Detect:   detectUnobserved,
	})
}

// leaseless is true if the control plane holds no leases. Its work is then the only sign of its life.
func leaseless(v *access.View) bool {
	_, err := lapsedLeases(v)
	return errors.Is(err, errNoLeases)
}

func unobserved(d *appsv1.Deployment) bool {
	return d.Status.ObservedGeneration < d.Generation && d.DeletionTimestamp == nil
}

func detectUnobserved(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	deployments, err := access.Deployments(v)
	waiting := rule.Where(deployments, unobserved)
	if len(waiting) == 0 || !leaseless(v) {
		return nil, err
	}
	oldest := slices.MinFunc(waiting, func(a, b *appsv1.Deployment) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	lasts, err := access.Stays(ctx, v, oldest, func(now *appsv1.Deployment) bool {
		return now.Status.ObservedGeneration == oldest.Status.ObservedGeneration
	})
	if !lasts {
		return nil, err
	}
	evidence := fmt.Sprintf("the controller has not recorded a change to %s, such as %s", text.Count(len(waiting), "Deployment"),
		client.ObjectKeyFromObject(oldest))
	d := plan.Escalate("kube-controller-manager", evidence, "check that controller-manager runs, and read its log",
		v.Kubectl("logs", "-n", metav1.NamespaceSystem, "-l", "component=kube-controller-manager", "--tail=20"))
	d = d.Blaming(plan.AnyCauseIn(rule.Etcd), plan.AnyCauseIn(rule.ControlPlane), plan.AnyCauseIn(rule.Webhooks),
		plan.AnyFindingOf("webhook-calls-failing"))
	return []plan.Diagnosis{d.Affecting("every workload: no pod is created or replaced")}, nil
}
