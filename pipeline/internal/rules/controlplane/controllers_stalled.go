package controlplane

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:   "controllers-stalled",
		System:  rule.ControlPlane,
		Symptom: true,
		Subject: `the word "kube-controller-manager"`,
		Evidence: "In a cluster without leader election, a change to a Deployment goes unnoticed by its controller, which shows no " +
			"other sign of life",
		Reads:  []string{"deployments.apps", "leases.coordination.k8s.io"},
		Detect: detectUnobserved,
	})
}

// leaseless is true if the control plane holds no leases. Its work is then the only sign of its life.
func leaseless(v *access.View) bool {
	_, err := lapsedLeases(v)
	return errors.Is(err, errNoLeases)
}

// unobserved leaves out a Deployment on which the controller is at work in vain, since it records a change only once it has succeeded.
func unobserved(d *appsv1.Deployment) bool {
	tried := ptr.Deref(d.Status.CollisionCount, 0) > 0 || action.Condition(d, appsv1.DeploymentProgressing).Reason == "ReplicaSetCreateError"
	return d.Status.ObservedGeneration < d.Generation && d.DeletionTimestamp == nil && !tried
}

// workedSince reports whether the controller has recorded a change that was made after the last one to this Deployment.
func workedSince(v *access.View, waiting *appsv1.Deployment, all []*appsv1.Deployment) bool {
	own, _ := v.Record(workload.ObjectOf("Deployment", waiting))
	if slices.ContainsFunc(own.Writes, func(write metav1.ManagedFieldsEntry) bool { return write.Time == nil }) {
		return false
	}
	return slices.ContainsFunc(all, func(d *appsv1.Deployment) bool {
		other, _ := v.Record(workload.ObjectOf("Deployment", d))
		return d.Status.ObservedGeneration >= max(d.Generation, 1) && other.LastWrite().Sub(own.LastWrite()) > time.Second
	})
}

func detectUnobserved(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	deployments, err := access.Deployments(v)
	waiting := rule.Where(deployments, func(d *appsv1.Deployment) bool { return unobserved(d) && !workedSince(v, d, deployments) })
	if len(waiting) == 0 || !leaseless(v) {
		return nil, err
	}
	oldest := rule.Oldest(waiting)
	lasts, err := access.Stays(ctx, v, oldest, func(now *appsv1.Deployment) bool {
		return equality.Semantic.DeepEqual(now.Status, oldest.Status)
	})
	if !lasts {
		return nil, err
	}
	evidence := fmt.Sprintf("the controller has not recorded a change to %s, such as %s", text.Count(len(waiting), "Deployment"),
		client.ObjectKeyFromObject(oldest))
	d := plan.Escalate("kube-controller-manager", evidence, "check that controller-manager runs, and read its log",
		showLog(v, "kube-controller-manager"))
	d = d.Blaming(plan.AnyCauseIn(rule.Etcd), plan.AnyCauseIn(rule.ControlPlane), plan.AnyCauseIn(rule.Webhooks),
		plan.AnyFindingOf(rule.WebhookCallsFailing))
	return []plan.Diagnosis{d.Affecting("every workload: no pod is created or replaced")}, nil
}
