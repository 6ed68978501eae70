package scenariofile

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/kit"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Objects are one Kubernetes object by its name, or else all of a kind that match.
type Objects struct {
	strictyaml.Place `json:"-"`
	Kind             string `json:"kind"`
	// APIVersion is needed for an APIService, a CustomResourceDefinition or a custom resource.
	APIVersion string `json:"apiVersion,omitempty"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name,omitempty"`
	// Selector is as for kubectl -l.
	Selector string `json:"selector,omitempty"`
}

// kindOf takes the core group first, and then the most stable version.
func kindOf(o Objects) (schema.GroupVersionKind, error) {
	if o.APIVersion != "" && o.Kind != "" {
		gv, err := schema.ParseGroupVersion(o.APIVersion)
		return gv.WithKind(o.Kind), err
	}
	var kinds []string
	var matches []schema.GroupVersionKind
	for known := range kube.Scheme().AllKnownTypes() {
		if kube.Scheme().Recognizes(known.GroupVersion().WithKind(known.Kind + "List")) {
			if kinds = append(kinds, known.Kind); known.Kind == o.Kind {
				matches = append(matches, known)
			}
		}
	}
	if len(matches) == 0 {
		return schema.GroupVersionKind{}, fmt.Errorf("%w; for any other kind, give apiVersion too", text.Unknown("kind", o.Kind, slices.Sorted(slices.Values(kinds))))
	}
	return slices.MinFunc(matches, func(a, b schema.GroupVersionKind) int {
		return cmp.Or(version.CompareKubeAwareVersionStrings(b.Version, a.Version), strings.Compare(a.Group, b.Group))
	}), nil
}

// reader reads the objects as they are now. One that is named and gone is damage.
type reader func(context.Context, *harness.Platform) ([]unstructured.Unstructured, error)

func (c *compiler) reader(o Objects) reader {
	kind, kindErr := kindOf(o)
	selector, selectorErr := labels.Parse(o.Selector)
	c.refuse(o.Place, cmp.Or(kindErr, selectorErr))
	c.require(o.Place, o.Name == "" || o.Selector == "", "give only one of name and selector")
	return func(ctx context.Context, p *harness.Platform) ([]unstructured.Unstructured, error) {
		if o.Name == "" {
			var list unstructured.UnstructuredList
			list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
			err := p.Kube.List(ctx, &list, client.InNamespace(o.Namespace), client.MatchingLabelsSelector{Selector: selector})
			return list.Items, err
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
func (c *compiler) each(o Objects, act func(context.Context, *harness.Platform, *unstructured.Unstructured) error) action {
	read := c.reader(o)
	return silent(func(ctx context.Context, p *harness.Platform) error {
		objects, err := read(ctx, p)
		if err == nil && len(objects) == 0 {
			return fmt.Errorf("no %s matches", o.Kind)
		}
		for i := 0; err == nil && i < len(objects); i++ {
			err = act(ctx, p, &objects[i])
		}
		return err
	})
}
