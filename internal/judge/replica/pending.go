package replica

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/capture"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// This file says what the replica is still waiting for.

func (l *layer) list(ctx context.Context, lists ...client.ObjectList) error {
	for _, list := range lists {
		if err := l.Kube.List(ctx, list); err != nil {
			return fmt.Errorf("read a %T: %w", list, err)
		}
	}
	return nil
}

func (l *layer) unboundClaims(ctx context.Context) (pending []key, err error) {
	var list corev1.PersistentVolumeClaimList
	err = l.list(ctx, &list)
	for _, claim := range list.Items {
		if k := (key{claims, claim.Namespace, claim.Name}); claim.Status.Phase != corev1.ClaimBound && l.uid(k) != "" {
			pending = append(pending, k)
		}
	}
	return pending, err
}

// uncounted lists the quotas and budgets that have no status yet, and would refuse everything that they cover.
func (l *layer) uncounted(ctx context.Context) (pending []key, err error) {
	var (
		quotas  corev1.ResourceQuotaList
		budgets policyv1.PodDisruptionBudgetList
	)
	err = l.list(ctx, &quotas, &budgets)
	for _, budget := range budgets.Items {
		k := key{schema.GroupKind{Group: "policy", Kind: "PodDisruptionBudget"}, budget.Namespace, budget.Name}
		if len(budget.Status.Conditions) == 0 && l.uid(k) != "" {
			pending = append(pending, k)
		}
	}
	for _, quota := range quotas.Items {
		k := key{schema.GroupKind{Kind: "ResourceQuota"}, quota.Namespace, quota.Name}
		if len(quota.Status.Hard) < len(quota.Spec.Hard) && l.uid(k) != "" {
			pending = append(pending, k)
		}
	}
	return pending, err
}

func (l *layer) unservedKinds(context.Context) (pending []key, _ error) {
	asked := sets.New[schema.GroupKind]()
	for _, it := range l.items {
		if it.stage != customResources || asked.Has(it.kind) || l.uid(it.needs[0]) == "" {
			continue
		}
		asked.Insert(it.kind)
		if _, err := l.Kube.RESTMapper().RESTMapping(it.kind, it.version); err != nil {
			pending = append(pending, it.needs[0])
		}
	}
	return pending, nil
}

// workload is what a controller says of itself.
type workload struct {
	key
	template corev1.PodTemplateSpec
	// missing counts its pods that are not ready, or is 1 while the controller has not seen it.
	missing int32
	// refused says that its pods are not admitted.
	refused bool
}

func (l *layer) workloads(ctx context.Context) (all []workload, err error) {
	var (
		deploymentList  appsv1.DeploymentList
		statefulSetList appsv1.StatefulSetList
		daemonSetList   appsv1.DaemonSetList
		jobList         batchv1.JobList
	)
	if err := l.list(ctx, &deploymentList, &statefulSetList, &daemonSetList, &jobList); err != nil {
		return nil, err
	}
	add := func(kind schema.GroupKind, obj metav1.Object, seen int64, w workload) {
		w.key = key{kind, obj.GetNamespace(), obj.GetName()}
		if seen < obj.GetGeneration() {
			w.missing = max(w.missing, 1)
		}
		if l.uid(w.key) != "" {
			all = append(all, w)
		}
	}
	for _, d := range deploymentList.Items {
		// The pods of an older revision are still to be replaced.
		missing := max(*d.Spec.Replicas-d.Status.AvailableReplicas, d.Status.Replicas-d.Status.UpdatedReplicas)
		refused := slices.ContainsFunc(d.Status.Conditions,
			func(c appsv1.DeploymentCondition) bool { return c.Type == appsv1.DeploymentReplicaFailure })
		if d.Spec.Paused {
			missing = d.Status.Replicas - d.Status.AvailableReplicas
		}
		add(deployments, &d, d.Status.ObservedGeneration, workload{template: d.Spec.Template, missing: missing, refused: refused})
	}
	for _, s := range statefulSetList.Items {
		add(statefulSets, &s, s.Status.ObservedGeneration,
			workload{template: s.Spec.Template, missing: *s.Spec.Replicas - s.Status.ReadyReplicas})
	}
	for _, d := range daemonSetList.Items {
		add(daemonSets, &d, d.Status.ObservedGeneration, workload{template: d.Spec.Template,
			missing: d.Status.DesiredNumberScheduled - d.Status.NumberReady})
	}
	for _, j := range jobList.Items {
		w := workload{template: j.Spec.Template}
		if len(j.Status.Conditions) == 0 {
			w.missing = max(1, ptr.Deref(j.Spec.Completions, 1)-j.Status.Succeeded)
		}
		add(jobs, &j, j.Generation, w)
	}
	return all, nil
}

// unreadyWorkloads has a workload once for each pod that it lacks. It does not wait for one that has said why it cannot start.
func (l *layer) unreadyWorkloads(ctx context.Context) (pending []key, err error) {
	all, err := l.workloads(ctx)
	if err != nil {
		return nil, err
	}
	var starting corev1.PodList
	if err := l.Kube.List(ctx, &starting, client.MatchingFields{"status.phase": string(corev1.PodPending)}); err != nil {
		return nil, fmt.Errorf("read the pending pods: %w", err)
	}
	var unschedulable []corev1.Pod
	l.stuck = nil
	for _, pod := range starting.Items {
		i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable })
		switch k := (key{capture.Pods, pod.Namespace, pod.Name}); {
		case pod.Spec.NodeSelector[wire.CapturedNode] == "":
		case i >= 0 && pod.Spec.NodeName == "":
			unschedulable, l.stuck = append(unschedulable, pod), append(l.stuck, refusal{k, pod.Status.Conditions[i].Message})
		default:
			pending = append(pending, k)
		}
	}
	for _, w := range all {
		own := func(pod corev1.Pod) bool {
			return pod.Namespace == w.namespace && labels.SelectorFromValidatedSet(w.template.Labels).Matches(labels.Set(pod.Labels))
		}
		if w.refused {
			l.stuck = append(l.stuck, refusal{w.key, "its pods are not admitted"})
		} else if w.missing > 0 && !slices.ContainsFunc(unschedulable, own) {
			pending = append(pending, slices.Repeat([]key{w.key}, int(w.missing))...)
		}
	}
	return pending, nil
}

// servicesDown are those of the capture's hooks that select a workload, and have no ready pod.
// A hook whose workload the capture lacks gets a stand-in that needs none.
func (l *layer) servicesDown(ctx context.Context) (sets.Set[key], error) {
	all, err := l.workloads(ctx)
	if err != nil {
		return nil, err
	}
	called, down := sets.New[key](), sets.New[key]()
	for _, it := range l.items {
		if it.stage >= aggregation {
			called.Insert(it.needs...)
		}
		called.Insert(it.converter)
	}
	for k := range called {
		if l.uid(k) == "" {
			continue
		}
		var (
			service corev1.Service
			behind  corev1.PodList
		)
		if err := l.Kube.Get(ctx, client.ObjectKey{Namespace: k.namespace, Name: k.name}, &service); err != nil {
			return nil, fmt.Errorf("read %s: %w", k, err)
		}
		if err := l.Kube.List(ctx, &behind, client.InNamespace(k.namespace), client.MatchingLabels(service.Spec.Selector)); err != nil {
			return nil, fmt.Errorf("read the pods of %s: %w", k, err)
		}
		selects := func(w workload) bool {
			return w.namespace == k.namespace && labels.SelectorFromValidatedSet(service.Spec.Selector).Matches(labels.Set(w.template.Labels))
		}
		runs := slices.ContainsFunc(behind.Items, func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
		if len(service.Spec.Selector) > 0 && !runs && (len(behind.Items) > 0 || slices.ContainsFunc(all, selects)) {
			down.Insert(k)
		}
	}
	return down, nil
}
