// Package deletions has the rules about objects that stay Terminating.
package deletions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/custom"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:   rule.DeletionStuck,
		System:  rule.Deletions,
		Symptom: true,
		Subject: "the object's name, or NAMESPACE/NAME",
		Evidence: "A namespace reports an error in deleting its content. Or a namespace, pod, claim, Service, custom resource or " +
			"definition has been Terminating for five minutes",
		Reads:  workload.Reads(custom.Reads("namespaces", "persistentvolumeclaims", "services")...),
		Detect: detectStuck,
	})
}

// patience is how long a deletion may take. A pod's time starts when its grace period ends.
const patience = 5 * time.Minute

func detectStuck(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	namespaces, namespacesErr := access.Namespaces(v)
	found, secondLookErr := rule.Each(namespaces, func(n *corev1.Namespace) (*plan.Diagnosis, error) {
		return diagnoseNamespace(ctx, v, n)
	})
	add := func(kind string, object metav1.Object) {
		if overdue(v, object) {
			found = append(found, terminating(v, kind, object, "").Blaming(plan.Object{Kind: "Namespace", Name: object.GetNamespace()}))
		}
	}
	claims, claimsErr := access.Claims(v)
	for _, claim := range claims {
		add("PersistentVolumeClaim", claim)
	}
	services, servicesErr := access.ServiceList(v)
	for _, service := range services {
		add("Service", service)
	}
	definitions, definitionsErr := access.Definitions(v)
	for _, d := range definitions {
		add("CustomResourceDefinition", &metav1.ObjectMeta{Name: d.Name, DeletionTimestamp: d.Fields.Metadata.DeletionTimestamp})
	}
	_, _ = custom.Unwell(v) // It fills the ledger, and resource-not-ready reports the error.
	told := map[plan.Object]bool{}
	for _, r := range v.Records(func(r access.Record) bool { return !r.Deleted.IsZero() && v.Since(r.Deleted) > patience }) {
		// One stands for all of its kind in a namespace, since they wait for the same controller.
		kind, group := plan.Object{Kind: r.Kind, Namespace: r.Namespace}, r.GroupVersionKind().Group
		definesGroup := func(d access.Custom[access.Definition]) bool { return d.Fields.Spec.Group == group }
		if !told[kind] && slices.ContainsFunc(definitions, definesGroup) {
			told[kind] = true
			add(r.Kind, &metav1.ObjectMeta{
				Namespace: r.Namespace, Name: r.Name, Finalizers: r.Finalizers, DeletionTimestamp: &metav1.Time{Time: r.Deleted},
			})
		}
	}
	pods, podsErr := stuckPods(v)
	return append(found, pods...), errors.Join(namespacesErr, secondLookErr, claimsErr, servicesErr, definitionsErr, podsErr)
}

func overdue(v *access.View, object metav1.Object) bool {
	return object.GetDeletionTimestamp() != nil && v.Since(object.GetDeletionTimestamp().Time) > patience
}

func terminating(v *access.View, kind string, object metav1.Object, why string) plan.Diagnosis {
	id := workload.ObjectOf(kind, object)
	evidence := fmt.Sprintf("the %s has been Terminating for %s", kind, rule.Age(v.Since(object.GetDeletionTimestamp().Time)))
	if finalizers := object.GetFinalizers(); len(finalizers) > 0 {
		evidence += ", and has the finalizers " + text.Some(finalizers)
	}
	if why != "" {
		evidence += ": " + why
	}
	command := []string{"get", strings.ToLower(kind), id.Name, "-o", "yaml"}
	if id.Namespace != "" {
		command = append(command, "-n", id.Namespace)
	}
	d := plan.Escalate(id.Subject(), evidence,
		"repair what should finish the deletion. Removing a finalizer skips its clean-up", v.Kubectl(command...))
	d = d.Since(object.GetDeletionTimestamp().Time)
	return d.Affecting("whoever waits for it to go").Through(id).OfTenant(id.Namespace != "" && workload.TenantNamespace(id.Namespace))
}

// stuckPods gives one finding for each workload.
func stuckPods(v *access.View) (found []plan.Diagnosis, err error) {
	index, err := workload.All(v)
	if err != nil {
		return nil, err
	}
	for _, w := range index.Workloads {
		if i := slices.IndexFunc(w.Pods, func(pod *corev1.Pod) bool { return overdue(v, pod) }); i >= 0 {
			pod := w.Pods[i]
			warning, _ := index.LastWarning(workload.ObjectOf("Pod", pod), "FailedKillPod")
			d := terminating(v, "Pod", pod, warning.Message)
			found = append(found, d.Blaming(plan.Object{Kind: "Node", Name: pod.Spec.NodeName},
				plan.Object{Kind: "Namespace", Name: pod.Namespace}))
		}
	}
	return found, nil
}

// complaints has the namespace controller's true conditions, of the kinds that are asked for.
func complaints(namespace *corev1.Namespace, kinds ...corev1.NamespaceConditionType) string {
	var messages []string
	for _, c := range namespace.Status.Conditions {
		if c.Status == corev1.ConditionTrue && slices.Contains(kinds, c.Type) {
			messages = append(messages, c.Message)
		}
	}
	return strings.Join(messages, "; ")
}

// stillComplains gives the namespace a second look.
func stillComplains(ctx context.Context, v *access.View, n *corev1.Namespace, kinds ...corev1.NamespaceConditionType) (bool, error) {
	return access.Stays(ctx, v, n, func(now *corev1.Namespace) bool { return complaints(now, kinds...) != "" })
}

func diagnoseNamespace(ctx context.Context, v *access.View, namespace *corev1.Namespace) (*plan.Diagnosis, error) {
	failures := []corev1.NamespaceConditionType{corev1.NamespaceDeletionDiscoveryFailure, corev1.NamespaceDeletionContentFailure}
	failure := complaints(namespace, failures...)
	if namespace.DeletionTimestamp == nil {
		return nil, nil
	}
	if !overdue(v, namespace) && failure == "" {
		return new(terminating(v, "Namespace", namespace, complaints(namespace, corev1.NamespaceFinalizersRemaining)).InGrace(true)), nil
	}
	if !overdue(v, namespace) {
		if lasts, err := stillComplains(ctx, v, namespace, failures...); !lasts {
			return nil, err
		}
	}
	d := terminating(v, "Namespace", namespace,
		cmp.Or(failure, complaints(namespace, corev1.NamespaceContentRemaining, corev1.NamespaceFinalizersRemaining)))
	if complaints(namespace, corev1.NamespaceDeletionDiscoveryFailure) != "" {
		d = d.Blaming(plan.AnyCauseIn(rule.APIServices))
	}
	return new(d.Blaming(workload.BlamedByRefusal(failure)...)), nil
}
