package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

func revision(obj metav1.Object) int {
	n, _ := strconv.Atoi(obj.GetAnnotations()["deployment.kubernetes.io/revision"])
	return n
}

func previousRevision(ctx context.Context, c client.Client, d *appsv1.Deployment) (previous *appsv1.ReplicaSet, err error) {
	var sets appsv1.ReplicaSetList
	err = c.List(ctx, &sets, client.InNamespace(d.Namespace))
	owned := slices.DeleteFunc(sets.Items, func(s appsv1.ReplicaSet) bool { return !metav1.IsControlledBy(&s, d) })
	if slices.SortFunc(owned, func(a, b appsv1.ReplicaSet) int { return revision(&b) - revision(&a) }); len(owned) < 2 {
		return nil, err
	}
	return &owned[1], err
}

func rollBack(c client.Client, d *appsv1.Deployment, to *appsv1.ReplicaSet) plan.Step {
	return plan.Step{
		Name: fmt.Sprintf("roll deployment %s back to revision %d", d.Name, revision(to)), Reason: "the present revision does not start",
		Run: func(ctx context.Context) error {
			restored := d.DeepCopy()
			restored.Spec.Template = *to.Spec.Template.DeepCopy()
			delete(restored.Spec.Template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
			return c.Patch(ctx, restored, client.MergeFrom(d))
		},
	}
}

// whileIgnored wraps a fix in a spell of failurePolicy Ignore, and cleans up after it.
func (b *backend) whileIgnored(d *appsv1.Deployment, fix []plan.Step) []plan.Step {
	var before []corev1.Pod
	name := b.configuration.GetName()
	return slices.Concat([]plan.Step{{
		Name: "set " + name + " to Ignore", Reason: "its own pods cannot be created while it is Fail",
		Run: func(ctx context.Context) (err error) {
			if before, err = b.users(ctx); err != nil {
				return err
			}
			return b.setPolicy(ctx, admissionv1.Ignore)
		},
	}}, fix, []plan.Step{{
		Name: "wait for service " + b.service.Name, Reason: "Fail can return only once it has an endpoint",
		Run: func(ctx context.Context) error { return cmp.Or(nudge(ctx, b.kube, d), access.Wait(ctx, b.serving)) },
	}, {
		Name: "set " + name + " back to Fail", Reason: "Ignore would let pods in unchecked", Always: true,
		Run: func(ctx context.Context) error { return b.setPolicy(ctx, admissionv1.Fail) },
	}, {
		Name: "replace the pods that were admitted meanwhile", Reason: "they asked for the webhook and may have missed it",
		Run: func(ctx context.Context) error { return b.replaceNewUsers(ctx, before) },
	}})
}

func (b *backend) setPolicy(ctx context.Context, policy admissionv1.FailurePolicyType) error {
	var hooks []string
	for _, hook := range b.hooks {
		hooks = append(hooks, fmt.Sprintf(`{"name":%q,"failurePolicy":%q}`, hook.Name, policy))
	}
	patch := `{"webhooks":[` + strings.Join(hooks, ",") + `]}`
	return b.kube.Patch(ctx, b.configuration.DeepCopy(), client.RawPatch(types.StrategicMergePatchType, []byte(patch)))
}

// nudge wakes the backend's ReplicaSets, whose backoff after many refusals can be a quarter of an hour.
func nudge(ctx context.Context, c client.Client, d *appsv1.Deployment) error {
	var sets appsv1.ReplicaSetList
	err := c.List(ctx, &sets, client.InNamespace(d.Namespace))
	for _, set := range sets.Items {
		if metav1.IsControlledBy(&set, d) && *set.Spec.Replicas > 0 {
			err = errors.Join(err, access.Merge(ctx, c, &set, fmt.Sprintf(`{"metadata":{"annotations":{"relapse/retried-at":%q}}}`, time.Now().Format(time.RFC3339Nano))))
		}
	}
	return err
}

// replaceNewUsers deletes only pods that a controller will create again.
func (b *backend) replaceNewUsers(ctx context.Context, before []corev1.Pod) error {
	now, err := b.users(ctx)
	for _, pod := range now {
		if metav1.GetControllerOf(&pod) != nil && !slices.ContainsFunc(before, func(old corev1.Pod) bool { return old.UID == pod.UID }) {
			err = errors.Join(err, client.IgnoreNotFound(b.kube.Delete(ctx, &pod)))
		}
	}
	return err
}
