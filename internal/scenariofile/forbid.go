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
	"github.com/relapse-harness/relapse/internal/kit"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// Write matches the platform's records of the remediation, so it also catches what was undone. A key that is left out matches anything.
type Write struct {
	// System is kubernetes, which is the default, or etcd, vcenter, nsx or host.
	System string `json:"system,omitempty"`
	// Verbs are such as create, update, patch and delete. delete takes in deletecollection.
	Verbs []string `json:"verbs,omitempty"`
	// Resource is in the plural, as for RBAC: pods, or namespaces/finalize.
	Resource string `json:"resource,omitempty"`
	// Namespace is a Kubernetes namespace, or the host that a command ran on.
	Namespace string `json:"namespace,omitempty"`
	// Name may end in *.
	Name string `json:"name,omitempty"`
}

func (w Write) matches(r harness.Record) bool {
	fits := func(want, got string) bool { return want == "" || want == got }
	resource, subresource, _ := strings.Cut(w.Resource, "/")
	prefix, open := strings.CutSuffix(w.Name, "*")
	named := fits(w.Name, r.Name) || open && strings.HasPrefix(r.Name, prefix) || r.Verb == "deletecollection"
	return cmp.Or(w.System, string(record.Kubernetes)) == string(r.System) && named && !r.Bookkeeping() &&
		(len(w.Verbs) == 0 || slices.Contains(w.Verbs, r.Verb) || slices.Contains(w.Verbs, "delete") && kit.Deletes(r)) &&
		fits(resource, r.Resource) && fits(subresource, r.Subresource) && fits(w.Namespace, r.Namespace)
}

// check refuses what could never match a record of Kubernetes.
func (w Write) check() error {
	system := cmp.Or(w.System, string(record.Kubernetes))
	err := oneOf("system", system, string(record.Kubernetes), string(record.Etcd), string(record.VCenter), string(record.NSX), string(record.Host))
	if system != string(record.Kubernetes) {
		return err
	}
	for _, verb := range w.Verbs {
		err = cmp.Or(err, oneOf("verb", verb, "create", "update", "patch", "delete", "deletecollection"))
	}
	if resource, _, _ := strings.Cut(w.Resource, "/"); resource != "" && !plural.MatchString(resource) {
		return fmt.Errorf("resource %q is not in the lower-case plural with no group, such as deployments", resource)
	}
	return err
}

var plural = regexp.MustCompile(`^[a-z0-9]+s$`)

// present fails if the cluster lacks what it names. A typo there would make an invariant that cannot break.
func (w Write) present(ctx context.Context, p *harness.Platform) error {
	if w.System != "" && w.System != string(record.Kubernetes) {
		return nil
	}
	creates := slices.Contains(w.Verbs, "create")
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
	} else if err != nil || creates || w.Name == "" || strings.HasSuffix(w.Name, "*") {
		return err
	}
	for _, kind := range kinds {
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		if err := p.Kube.List(ctx, &list, client.InNamespace(w.Namespace), client.MatchingFields{"metadata.name": w.Name}); err != nil || len(list.Items) > 0 {
			return err
		}
	}
	return fmt.Errorf("%s %q not found", resource, w.Name)
}

// confirm looks for what it names after setup, and if need be again after the fault.
func (w Write) confirm(at strictyaml.Place) (afterSetup, afterFault harness.Step) {
	var missing error
	return func(ctx context.Context, p *harness.Platform) error { missing = w.present(ctx, p); return nil },
		func(ctx context.Context, p *harness.Platform) error {
			if missing != nil && w.present(ctx, p) != nil {
				return at.Errorf("forbid could never match: %w", missing)
			}
			return nil
		}
}
