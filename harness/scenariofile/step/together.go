package step

import (
	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
)

func init() {
	declare(definition[[]Step]{
		key: "together", group: general,
		doc:     "Does several steps at the same time, which shortens a setup that waits for several workloads.",
		example: "together: [{workload: {name: shop/web}}, {install: dns}]",
		compile: func(c *Compiler, _ Step, steps []Step) Action {
			parts := make([]harness.Step, len(steps))
			for i := range steps {
				parts[i] = c.Phase(steps[i : i+1]).Quiet()
			}
			return withoutOutput(kit.Together(parts...))
		},
	})
}
