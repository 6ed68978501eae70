package capi

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta1"
)

// deployment keeps one MachineSet of its own name, with its replicas and its template. It does not roll out a new template.
func (p *pass) deployment(ctx context.Context, d *clusterv1.MachineDeployment) error {
	if exists, paused := p.clusterState(d, d.Spec.ClusterName); !exists || paused || d.DeletionTimestamp != nil {
		return nil
	}
	spec := clusterv1.MachineSetSpec{
		ClusterName: d.Spec.ClusterName, Replicas: d.Spec.Replicas, Selector: d.Spec.Selector, Template: d.Spec.Template,
	}
	i := slices.IndexFunc(p.sets.Items, func(set clusterv1.MachineSet) bool { return set.Name == d.Name })
	if i < 0 {
		return p.Create(ctx, &clusterv1.MachineSet{Spec: spec, ObjectMeta: metav1.ObjectMeta{
			Namespace: d.Namespace, Name: d.Name,
			Labels:          map[string]string{clusterv1.ClusterNameLabel: d.Spec.ClusterName, clusterv1.MachineDeploymentNameLabel: d.Name},
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(d, clusterv1.GroupVersion.WithKind("MachineDeployment"))},
		}})
	}
	set := &p.sets.Items[i]
	if !equality.Semantic.DeepEqual(set.Spec, spec) {
		set.Spec = spec
		return p.Update(ctx, set)
	}
	status := clusterv1.MachineDeploymentStatus{Phase: string(clusterv1.MachineDeploymentPhaseRunning)}
	for _, m := range p.machinesOf(set) {
		status.Replicas++
		if len(m.Status.Conditions) > 0 && m.Status.Conditions[0].Status == corev1.ConditionTrue {
			status.ReadyReplicas++
		}
	}
	switch want := ptr.Deref(d.Spec.Replicas, 1); {
	case status.ReadyReplicas < want:
		status.Phase = string(clusterv1.MachineDeploymentPhaseScalingUp)
	case status.Replicas > want:
		status.Phase = string(clusterv1.MachineDeploymentPhaseScalingDown)
	}
	if equality.Semantic.DeepEqual(d.Status, status) {
		return nil
	}
	d.Status = status
	return p.Status().Update(ctx, d)
}
