package step

import (
	"context"
	"fmt"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
)

func init() {
	declare(definition[string]{
		key: "dryRun", group: kubernetes, output: true,
		doc: "Asks whether the API server would create these manifests. Admission runs, and nothing is stored. " +
			"The output is each object as it was admitted, on one line of JSON.",
		example: "dryRun: '{apiVersion: v1, kind: ConfigMap, metadata: {name: probe}}'",
		compile: dryRun,
	})
}

func dryRun(c *Compiler, s Step, documents string) Action {
	objects := c.manifests(s.Place, documents)
	return func(ctx context.Context, p *harness.Platform) (string, error) {
		var admitted []string
		for _, obj := range objects {
			obj = inDefaultNamespace(p, obj)
			if err := p.Kube.Create(ctx, obj, client.DryRunAll); err != nil {
				return "", err
			}
			obj.SetManagedFields(nil)
			document, err := obj.MarshalJSON()
			if err != nil {
				return "", fmt.Errorf("encode %s %s: %w", obj.GetKind(), obj.GetName(), err)
			}
			admitted = append(admitted, string(document))
		}
		return strings.Join(admitted, ""), nil
	}
}
