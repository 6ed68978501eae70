package step

import (
	"context"
	"fmt"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/relapse-harness/relapse/harness"
)

func init() {
	declare(definition[string]{
		key: "fillWith", group: etcd,
		doc: "Creates numbered copies of one object, each with a large annotation, until they have used up needs.etcdQuota. " +
			"Unlike history, they cannot be compacted away.",
		example: "fillWith: '{apiVersion: v1, kind: ConfigMap, metadata: {name: report}}'",
		compile: fillWith,
	})
}

func fillWith(c *Compiler, s Step, document string) Action {
	// An object's annotations may take 256 KiB in all.
	const padding = 250 << 10
	c.requireSmallQuota(s.Place, "fillWith")
	objects := c.manifests(s.Place, document)
	c.Require(s.Place, len(objects) == 1 && objects[0].GetName() != "", "fillWith takes one object, with a name")
	return withoutOutput(func(ctx context.Context, p *harness.Platform) error {
		for n := 0; ; n++ {
			obj := inDefaultNamespace(p, objects[0])
			obj.SetName(fmt.Sprintf("%s-%d", obj.GetName(), n))
			obj.SetAnnotations(map[string]string{"details": strings.Repeat("x", padding)})
			err := p.Kube.Create(ctx, obj)
			// The API server passes on only the text of etcd's error.
			if err != nil && strings.Contains(err.Error(), rpctypes.ErrNoSpace.Error()) {
				return nil
			}
			if err != nil {
				return fmt.Errorf("create %s: %w", obj.GetName(), err)
			}
		}
	})
}
