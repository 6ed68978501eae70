package deletions

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "pvc-deleted-in-use",
		System:   rule.Deletions,
		Subject:  "the claim, as NAMESPACE/NAME",
		Evidence: "A claim has been deleted, and a pod that is not being deleted still uses it",
		Remedy:   "Escalate, with the patch that keeps the volume's data",
		Reads:    workload.Reads("persistentvolumeclaims", "persistentvolumes", "namespaces"),
		Detect:   detectClaimsInUse,
	})
}

func detectClaimsInUse(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	claims, claimsErr := access.Claims(v)
	namespaces, namespacesErr := access.Namespaces(v)
	index, indexErr := workload.All(v)
	if err := errors.Join(claimsErr, namespacesErr, indexErr); err != nil {
		return nil, err
	}
	deleted := rule.Where(claims, func(claim *corev1.PersistentVolumeClaim) bool {
		return claim.DeletionTimestamp != nil && claim.Spec.VolumeName != "" &&
			!slices.ContainsFunc(namespaces, func(n *corev1.Namespace) bool {
				return n.Name == claim.Namespace && n.DeletionTimestamp != nil
			})
	})
	return rule.Each(deleted, func(claim *corev1.PersistentVolumeClaim) (*plan.Diagnosis, error) {
		for _, w := range index.In(claim.Namespace) {
			uses := func(pod *corev1.Pod) bool {
				return workload.Live(pod) && pod.Spec.NodeName != "" && workload.Mounts(pod, claim.Name)
			}
			if w.Wanted > 0 && slices.ContainsFunc(w.Pods, uses) {
				return diagnoseClaim(ctx, v, claim, w)
			}
		}
		return nil, nil
	})
}

func diagnoseClaim(ctx context.Context, v *access.View, claim *corev1.PersistentVolumeClaim, user *workload.Workload) (*plan.Diagnosis, error) {
	bound, err := access.Get[corev1.PersistentVolume](ctx, v.Kube, client.ObjectKey{Name: claim.Spec.VolumeName})
	evidence := fmt.Sprintf("the claim has been deleted, and only a pod of %s still holds it", user.Ref())
	advice := "let the claim go, and bind a new one to volume " + claim.Spec.VolumeName
	commands := []string{v.Kubectl("get", "pvc", "-n", claim.Namespace, claim.Name, "-o", "yaml")}
	if bound.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain {
		if err == nil {
			evidence += ". The volume is not set to Retain, so its data goes when that pod stops"
		} else {
			evidence += ". The volume could not be read, and unless it is set to Retain its data goes when that pod stops"
		}
		advice = "restart nothing, and first set the volume to Retain. Only then " + advice
		commands = append(commands, v.Kubectl("patch", "pv", claim.Spec.VolumeName, "-p",
			`{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`))
	}
	d := plan.Escalate(claim.Namespace+"/"+claim.Name, evidence, advice, commands...)
	d = d.Affecting("the data of "+user.Ref()).Through(workload.ObjectOf("PersistentVolumeClaim", claim), user.Object)
	return new(d.OfTenant(user.Tenant())), client.IgnoreNotFound(err)
}
