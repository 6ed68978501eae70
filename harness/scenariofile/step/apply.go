package step

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

func init() {
	declare(definition[string]{
		key: "apply", group: kubernetes,
		doc: "Applies manifests that are given as text. An object with no namespace goes into default. " +
			"One with only a generateName is created anew each time.",
		example: "apply: |\n  apiVersion: v1\n  kind: Namespace\n  metadata: {name: shop}",
		compile: func(c *Compiler, s Step, documents string) Action { return c.apply(s.Place, documents) },
	})
	declare(definition[string]{
		key: "applyFile", group: kubernetes,
		doc:     "Applies the manifests in a file, whose path is relative to the scenario file.",
		example: "applyFile: manifests.yaml",
		compile: func(c *Compiler, s Step, path string) Action { return c.apply(s.Place, c.Include(s.Place, path)) },
	})
}

// apply takes one object at a time, so that a custom resource can follow its definition.
func (c *Compiler) apply(at strictyaml.Place, documents string) Action {
	objects := c.manifests(at, documents)
	for _, obj := range objects {
		c.warnOfLimits(at, obj)
	}
	return withoutOutput(func(ctx context.Context, p *harness.Platform) error {
		for _, obj := range objects {
			if err := applyObject(ctx, p, inDefaultNamespace(p, obj)); err != nil {
				return err
			}
		}
		return nil
	})
}

func applyObject(ctx context.Context, p *harness.Platform, obj *unstructured.Unstructured) error {
	if obj.GetName() == "" {
		return p.Kube.Create(ctx, obj)
	}
	document, err := obj.MarshalJSON()
	if err != nil {
		return fmt.Errorf("encode %s %s: %w", obj.GetKind(), obj.GetName(), err)
	}
	return p.Apply(ctx, string(document))
}

// warnOfLimits says what the embedded backend would accept in an object and not model.
func (c *Compiler) warnOfLimits(at strictyaml.Place, obj *unstructured.Unstructured) {
	if c.Needs.RealNodes {
		return
	}
	for _, sentence := range fixture.NotModelled(obj) {
		c.Warn(at, "on the embedded backend, "+sentence)
	}
}
