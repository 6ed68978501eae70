package step

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// Objects are one Kubernetes object by its name, or else all of a kind that match.
type Objects struct {
	strictyaml.Place `json:"-"`
	// Kind is as in a manifest: Pod.
	Kind string `json:"kind"`
	// APIVersion is needed only for a custom resource.
	APIVersion string `json:"apiVersion,omitempty"`
	// Namespace can be left out of a list, which then covers every namespace.
	Namespace string `json:"namespace,omitempty"`
	// Name picks one object.
	Name string `json:"name,omitempty"`
	// Selector is as for kubectl -l.
	Selector string `json:"selector,omitempty"`
}

// listableKinds maps each kind that relapse knows to its group and version: the most stable version, and the core group first.
var listableKinds = sync.OnceValue(func() map[string]schema.GroupVersionKind {
	kinds := map[string]schema.GroupVersionKind{
		"APIService":   {Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"},
		definitionKind: {Group: "apiextensions.k8s.io", Version: "v1", Kind: definitionKind},
	}
	for known := range kube.Scheme().AllKnownTypes() {
		if !kube.Scheme().Recognizes(known.GroupVersion().WithKind(known.Kind + "List")) {
			continue
		}
		best, seen := kinds[known.Kind]
		order := cmp.Or(version.CompareKubeAwareVersionStrings(best.Version, known.Version), strings.Compare(known.Group, best.Group))
		if !seen || order < 0 {
			kinds[known.Kind] = known
		}
	}
	return kinds
})

func kindOf(o Objects) (schema.GroupVersionKind, error) {
	if o.APIVersion != "" && o.Kind != "" {
		gv, err := schema.ParseGroupVersion(o.APIVersion)
		return gv.WithKind(o.Kind), err
	}
	kind, known := listableKinds()[o.Kind]
	if !known {
		unknown := text.Unknown("kind", o.Kind, slices.Sorted(maps.Keys(listableKinds())))
		return kind, fmt.Errorf("%w; for any other kind, give apiVersion too", unknown)
	}
	return kind, nil
}

// reader reads the objects as they are now. One that is named and gone is damage.
type reader func(context.Context, *harness.Platform) ([]unstructured.Unstructured, error)

func (c *Compiler) reader(o Objects) reader {
	kind, kindErr := kindOf(o)
	selector, selectorErr := labels.Parse(o.Selector)
	c.Refuse(o.Place, cmp.Or(kindErr, selectorErr))
	c.Require(o.Place, o.Name == "" || o.Selector == "", "give only one of name and selector")
	return func(ctx context.Context, p *harness.Platform) ([]unstructured.Unstructured, error) {
		if o.Name == "" {
			var list unstructured.UnstructuredList
			list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
			err := p.Kube.List(ctx, &list, client.InNamespace(o.Namespace), client.MatchingLabelsSelector{Selector: selector})
			// A scenario means the nodes of its own platform, and not those of a site's capture.
			captured := func(obj unstructured.Unstructured) bool { return obj.GetLabels()[wire.CapturedNode] != "" }
			return slices.DeleteFunc(list.Items, captured), err
		}
		var one unstructured.Unstructured
		one.SetGroupVersionKind(kind)
		err := p.Kube.Get(ctx, client.ObjectKey{Namespace: o.Namespace, Name: o.Name}, &one)
		if apierrors.IsNotFound(err) {
			err = kit.Damage(err.Error())
		}
		return []unstructured.Unstructured{one}, err
	}
}

// each acts on every object. Matching none is an error, since a fault that hits nothing would be blamed on something else.
func (c *Compiler) each(o Objects, act func(context.Context, *harness.Platform, *unstructured.Unstructured) error) Action {
	read := c.reader(o)
	return withoutOutput(func(ctx context.Context, p *harness.Platform) error {
		objects, err := read(ctx, p)
		if err != nil {
			return err
		}
		if len(objects) == 0 {
			return fmt.Errorf("no %s matches", o.Kind)
		}
		for i := range objects {
			if err := act(ctx, p, &objects[i]); err != nil {
				return err
			}
		}
		return nil
	})
}
