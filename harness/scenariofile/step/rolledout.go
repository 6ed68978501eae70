package step

import (
	"github.com/relapse-harness/relapse/harness/kit"
)

func init() {
	declare(definition[Key]{
		key: "rolledOut", group: kubernetes,
		doc:     "Waits until a Deployment has all its replicas, new and available.",
		example: "rolledOut: shop/web",
		compile: func(_ *Compiler, _ Step, deployment Key) Action {
			return withoutOutput(kit.RolledOut(deployment.Object().Namespace, deployment.Object().Name))
		},
	})
}
