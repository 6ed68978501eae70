package step

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
)

func init() {
	declare(definition[Objects]{
		key: "delete", group: kubernetes,
		doc:     "Deletes objects without waiting for them to go, and fails if none matches.",
		example: "delete: {kind: Pod, namespace: shop, selector: app=web}",
		compile: func(c *Compiler, _ Step, objects Objects) Action { return c.each(objects, deleteObject) },
	})
}

func deleteObject(ctx context.Context, p *harness.Platform, obj *unstructured.Unstructured) error {
	err := p.Kube.Delete(ctx, obj, client.PropagationPolicy(metav1.DeletePropagationBackground))
	return client.IgnoreNotFound(err)
}
