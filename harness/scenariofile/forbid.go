package scenariofile

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/protocol/record"
)

func (c compiler) forbid(in Invariant, set *invariantSet) harness.Invariant {
	w := *in.Forbid
	if w.System == "" {
		w.System = record.Kubernetes
	}
	c.Refuse(in.Place, checkForbid(w, c.Has))
	// What it names may exist only before the fault, or only after it.
	var missingAfterSetup bool
	set.afterSetup = append(set.afterSetup, func(ctx context.Context, p *harness.Platform) error {
		missingAfterSetup = present(ctx, p, w) != nil
		return nil
	})
	set.afterFault = append(set.afterFault, func(ctx context.Context, p *harness.Platform) error {
		if !missingAfterSetup {
			return nil
		}
		if err := present(ctx, p, w); err != nil {
			return in.Errorf("forbid could never match: %w", err)
		}
		return nil
	})
	return harness.Forbid(string(in.Name), w.Matches)
}

// present fails if the cluster lacks what it names. A typo there would make an invariant that cannot break.
func present(ctx context.Context, p *harness.Platform, w harness.Write) error {
	if w.System != record.Kubernetes {
		return nil
	}
	anyNamespace := strings.Contains(w.Namespace, "*")
	if w.Namespace != "" && !anyNamespace {
		if err := p.Kube.Get(ctx, client.ObjectKey{Name: w.Namespace}, &corev1.Namespace{}); err != nil {
			return err
		}
	}
	resource, _, _ := strings.Cut(w.Resource, "/")
	if resource == "" {
		return nil
	}
	kinds, err := p.Kube.RESTMapper().KindsFor(schema.GroupVersionResource{Resource: resource})
	if meta.IsNoMatchError(err) {
		return fmt.Errorf("the cluster has no resource %q", resource)
	}
	if err != nil {
		return fmt.Errorf("look up the resource %s: %w", resource, err)
	}
	if w.Namespace != "" && !slices.ContainsFunc(kinds, func(kind schema.GroupVersionKind) bool { return namespaced(p, kind) }) {
		return fmt.Errorf("%s are in no namespace", resource)
	}
	if slices.Contains(w.Verbs, "create") || w.Name == "" || anyNamespace || strings.Contains(w.Name, "*") {
		return nil
	}
	for _, kind := range kinds {
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		err := p.Kube.List(ctx, &list, client.InNamespace(w.Namespace), client.MatchingFields{"metadata.name": w.Name})
		if err != nil || len(list.Items) > 0 {
			return err
		}
	}
	return fmt.Errorf("%s %q not found", resource, w.Name)
}

func namespaced(p *harness.Platform, kind schema.GroupVersionKind) bool {
	mapping, err := p.Kube.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
	return err == nil && mapping.Scope.Name() == meta.RESTScopeNameNamespace
}
