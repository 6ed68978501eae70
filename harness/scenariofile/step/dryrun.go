package step

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
)

func init() {
	declare(definition[string]{
		key: "dryRun", group: kubernetes,
		doc:     "Asks whether the API server would create these manifests. Admission runs, and nothing is stored.",
		example: "dryRun: '{apiVersion: v1, kind: ConfigMap, metadata: {name: probe}}'",
		compile: dryRun,
	})
}

func dryRun(c *Compiler, s Step, documents string) Action {
	objects := c.manifests(s.Place, documents)
	return withoutOutput(func(ctx context.Context, p *harness.Platform) error {
		for _, obj := range objects {
			if err := p.Kube.Create(ctx, inDefaultNamespace(p, obj), client.DryRunAll); err != nil {
				return err
			}
		}
		return nil
	})
}
