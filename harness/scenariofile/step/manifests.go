package step

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/plumbing/manifest"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// bounded counts the aliases of embedded YAML against one limit for the whole file, and reports whether it may be decoded.
func (c *Compiler) bounded(at strictyaml.Place, documents string) bool {
	if c.Err != nil {
		return false
	}
	if err := c.expansion.Add(documents); err != nil {
		c.Refuse(at, fmt.Errorf("in the manifests and patches up to here, %w", err))
	}
	return c.Err == nil
}

func (c *Compiler) manifests(at strictyaml.Place, documents string) []*unstructured.Unstructured {
	if !c.bounded(at, documents) {
		return nil
	}
	objects, err := manifest.Parse(documents)
	if err != nil {
		c.Refuse(at, fmt.Errorf("in these manifests, %s", text.Clip(err.Error(), 300)))
	}
	c.Require(at, len(objects) > 0, "these manifests have no object")
	for _, obj := range objects {
		named := obj.GetAPIVersion() != "" && obj.GetName()+obj.GetGenerateName() != ""
		c.Require(at, named, "a "+text.Clip(obj.GetKind(), 80)+" in these manifests lacks apiVersion or metadata.name")
	}
	return objects
}

// toJSON converts a patch that is given as text.
func (c *Compiler) toJSON(at strictyaml.Place, patch string) []byte {
	if !c.bounded(at, patch) {
		return nil
	}
	data, err := yaml.YAMLToJSON([]byte(patch))
	c.Refuse(at, err)
	return data
}

// patched changes a typed value by a strategic merge patch, and refuses a field that the type lacks.
func patched[T any](c *Compiler, at strictyaml.Place, value T, patch string) T {
	if patch == "" {
		return value
	}
	original, err := json.Marshal(value)
	c.Refuse(at, err)
	changes := c.toJSON(at, patch)
	if c.Err != nil {
		return value
	}
	merged, err := strategicpatch.StrategicMergePatch(original, changes, value)
	if err != nil {
		c.Refuse(at, fmt.Errorf("merge the patch: %w", err))
		return value
	}
	var result T
	if err := yaml.UnmarshalStrict(merged, &result); err != nil {
		c.Refuse(at, fmt.Errorf("read the patched object: %w", err))
		return value
	}
	return result
}

// applyTyped is apply for an object that a step has built. The object must have its kind set.
func (c *Compiler) applyTyped(at strictyaml.Place, obj client.Object) harness.Step {
	document, err := json.Marshal(obj)
	c.Refuse(at, err)
	return c.apply(at, string(document)).Quiet()
}

// inDefaultNamespace puts an object where kubectl would.
func inDefaultNamespace(p *harness.Platform, obj *unstructured.Unstructured) *unstructured.Unstructured {
	obj = obj.DeepCopy()
	namespaced, _ := p.Kube.IsObjectNamespaced(obj)
	if namespaced && obj.GetNamespace() == "" {
		obj.SetNamespace(corev1.NamespaceDefault)
	}
	return obj
}

// ensureNamespace leaves a namespace that exists as it is, since applying it again would drop its labels.
func ensureNamespace(name string) harness.Step {
	return func(ctx context.Context, p *harness.Platform) error {
		err := p.Kube.Get(ctx, client.ObjectKey{Name: name}, &corev1.Namespace{})
		if !apierrors.IsNotFound(err) {
			return err
		}
		return p.Apply(ctx, fmt.Sprintf("apiVersion: v1\nkind: Namespace\nmetadata: {name: %q}", name))
	}
}
