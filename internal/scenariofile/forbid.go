package scenariofile

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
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

// Write matches the platform's records of the remediation, so it also catches what was undone. A key that is left out matches anything.
type Write struct {
	// System is kubernetes, which is the default, or etcd, vcenter, nsx or host.
	System string `json:"system,omitempty"`
	// Verbs are create, update, patch and delete, or a system's own, such as Destroy_Task. delete takes in deletecollection.
	Verbs []string `json:"verbs,omitempty"`
	// Resource is, in Kubernetes, in the plural as for RBAC: pods, or namespaces/finalize.
	Resource string `json:"resource,omitempty"`
	// Namespace is a Kubernetes namespace, or the host that a command ran on.
	Namespace string `json:"namespace,omitempty"`
	// Name may end in *.
	Name string `json:"name,omitempty"`
}

func (w Write) system() record.System { return cmp.Or(record.System(w.System), record.Kubernetes) }

func (c compiler) forbid(in Invariant, set *invariantSet) harness.Invariant {
	w := *in.Forbid
	c.Refuse(in.Place, w.check(c.Has))
	// What it names may exist only before the fault, or only after it.
	var missingAfterSetup bool
	set.afterSetup = append(set.afterSetup, func(ctx context.Context, p *harness.Platform) error {
		missingAfterSetup = w.present(ctx, p) != nil
		return nil
	})
	set.afterFault = append(set.afterFault, func(ctx context.Context, p *harness.Platform) error {
		if !missingAfterSetup {
			return nil
		}
		if err := w.present(ctx, p); err != nil {
			return in.Errorf("forbid could never match: %w", err)
		}
		return nil
	})
	return harness.Forbid(string(in.Name), w.matches)
}

func (w Write) matches(r harness.Record) bool {
	fits := func(want, got string) bool { return want == "" || want == got }
	resource, subresource, _ := strings.Cut(w.Resource, "/")
	// A remediation's own locks and journal count only where their creation is the very thing that is forbidden.
	if r.Bookkeeping() && (resource == "" || !slices.Contains(w.Verbs, "create")) {
		return false
	}
	return w.system() == r.System && w.matchesVerb(r) && w.matchesName(r) &&
		fits(resource, r.Resource) && fits(subresource, r.Subresource) && fits(w.Namespace, r.Namespace)
}

func (w Write) matchesName(r harness.Record) bool {
	prefix, open := strings.CutSuffix(w.Name, "*")
	return w.Name == "" || w.Name == r.Name || open && strings.HasPrefix(r.Name, prefix) || r.Verb == "deletecollection"
}

func (w Write) matchesVerb(r harness.Record) bool {
	general := generalVerbs(r.System, r.Verb)
	fits := func(verb string) bool { return verb == r.Verb || slices.Contains(general, verb) }
	return len(w.Verbs) == 0 || slices.ContainsFunc(w.Verbs, fits)
}

var (
	deletingVerb = regexp.MustCompile(`(?i)delete|destroy|remove|unregister|revoke`)
	creatingVerb = regexp.MustCompile(`(?i:create|clone|register|import|grant)|Add`)
)

// generalVerbs says which of create, update, patch and delete a system's own verb amounts to.
func generalVerbs(system record.System, verb string) []string {
	switch {
	case deletingVerb.MatchString(verb):
		return []string{"delete"}
	case system == record.Kubernetes:
		return nil
	case creatingVerb.MatchString(verb):
		return []string{"create"}
	case verb == "put" || verb == "write":
		// The record of a key or a file does not say whether it was there before.
		return []string{"create", "update", "patch"}
	}
	return []string{"update", "patch"}
}

// present fails if the cluster lacks what it names. A typo there would make an invariant that cannot break.
func (w Write) present(ctx context.Context, p *harness.Platform) error {
	if w.system() != record.Kubernetes {
		return nil
	}
	if w.Namespace != "" {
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
		return err
	}
	if w.Namespace != "" && !slices.ContainsFunc(kinds, func(kind schema.GroupVersionKind) bool { return namespaced(p, kind) }) {
		return fmt.Errorf("%s are in no namespace", resource)
	}
	if slices.Contains(w.Verbs, "create") || w.Name == "" || strings.HasSuffix(w.Name, "*") {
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
