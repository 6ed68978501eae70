package step

import (
	"bytes"
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
)

// Patch changes objects.
type Patch struct {
	Objects
	// With is YAML or JSON, as text: a merge patch as for kubectl patch, or a list, which is a JSON patch.
	With string `json:"with"`
	// DryRun only asks whether the API server would take the patch. Admission runs, and nothing is stored.
	DryRun bool `json:"dryRun,omitempty"`
}

func init() {
	declare(definition[Patch]{
		key: "patch", group: kubernetes,
		doc:     "Patches objects, and fails if none matches.",
		example: "patch: {kind: Deployment, namespace: shop, name: web, with: 'spec: {replicas: 0}'}",
		compile: patchObjects,
	})
}

func patchObjects(c *Compiler, _ Step, patch Patch) Action {
	data := c.toJSON(patch.Place, patch.With)
	isList := bytes.HasPrefix(data, []byte("["))
	c.Require(patch.Place, isList || bytes.HasPrefix(data, []byte("{")), "with must hold keys and values, or a list of operations")
	var options []client.PatchOption
	if patch.DryRun {
		options = append(options, client.DryRunAll)
	}
	return c.each(patch.Objects, func(ctx context.Context, p *harness.Platform, obj *unstructured.Unstructured) error {
		patchType := types.MergePatchType
		if isList {
			patchType = types.JSONPatchType
		} else if clientgoscheme.Scheme.Recognizes(obj.GroupVersionKind()) {
			patchType = types.StrategicMergePatchType
		}
		return p.Kube.Patch(ctx, obj, client.RawPatch(patchType, data), options...)
	})
}
