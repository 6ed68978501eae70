package deletions

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "operator-removed-first",
		System:   rule.Deletions,
		Subject:  "the namespace's name",
		Evidence: "A namespace waits for the finalizers of custom resources, and no running pod has a role that names their API group",
		Remedy:   "Escalate: run the operator again until it has cleaned up",
		Reads: workload.Reads(append([]string{"namespaces", "customresourcedefinitions.apiextensions.k8s.io"},
			workload.GrantReads...)...),
		Detect: detectRemovedOperators,
	})
}

// remaining finds the resources in the message of NamespaceContentRemaining:
// https://github.com/kubernetes/kubernetes/blob/master/pkg/controller/namespace/deletion/status_condition_utils.go.
var remaining = regexp.MustCompile(`(\S+) has \d+ resource instances`)

func detectRemovedOperators(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	namespaces, err := access.Namespaces(v)
	if err != nil {
		return nil, err
	}
	held := rule.Where(namespaces, func(n *corev1.Namespace) bool { return complaints(n, corev1.NamespaceFinalizersRemaining) != "" })
	return rule.Each(held, func(namespace *corev1.Namespace) (*plan.Diagnosis, error) {
		orphaned, err := unattended(v, complaints(namespace, corev1.NamespaceContentRemaining))
		if len(orphaned) == 0 {
			return nil, err
		}
		if !overdue(v, namespace) {
			if lasts, err := stillComplains(ctx, v, namespace, corev1.NamespaceFinalizersRemaining); !lasts {
				return nil, err
			}
		}
		evidence := fmt.Sprintf("it is Terminating (%s), and no running pod has a role for %s, so their operator seems to be gone",
			complaints(namespace, corev1.NamespaceFinalizersRemaining), text.Some(orphaned))
		advice := "run the operator again, in another namespace, until it has cleaned up. Removing the finalizers would leave behind " +
			"whatever they guard"
		d := plan.Escalate(namespace.Name, evidence, advice,
			v.Kubectl("get", orphaned[0], "-n", namespace.Name, "-o", "yaml"))
		return new(d.Affecting("whoever waits for the namespace to go").Through(workload.ObjectOf("Namespace", namespace))), nil
	})
}

// unattended lists the custom resources of a message that no running workload is meant to update.
func unattended(v *access.View, message string) (orphaned []string, err error) {
	definitions, definitionsErr := access.Definitions(v)
	index, indexErr := workload.All(v)
	grants, grantsErr := workload.Grants(v)
	if err := errors.Join(definitionsErr, indexErr, grantsErr); err != nil {
		return nil, err
	}
	running := rule.Where(index.Workloads, func(w *workload.Workload) bool { return slices.ContainsFunc(w.Pods, workload.Ready) })
	for _, match := range remaining.FindAllStringSubmatch(message, -1) {
		resource := schema.ParseGroupResource(match[1])
		custom := slices.ContainsFunc(definitions, func(d access.Custom[access.Definition]) bool { return d.Name == match[1] })
		attended := slices.ContainsFunc(grants, func(g workload.Grant) bool {
			named := slices.ContainsFunc(g.Rules, func(r rbacv1.PolicyRule) bool { return slices.Contains(r.APIGroups, resource.Group) })
			writes := g.Allows("update", resource.Group, resource.Resource) || g.Allows("patch", resource.Group, resource.Resource)
			return named && writes && slices.ContainsFunc(running, g.Covers)
		})
		if custom && !attended {
			orphaned = append(orphaned, match[1])
		}
	}
	return orphaned, nil
}
