package step

import (
	"github.com/relapse-harness/relapse/harness/kit"
)

func init() {
	declare(definition[string]{
		key: "healthy", group: general,
		doc:     "With etcd, asks each member for its health over a new connection. With bosh, checks that each job is running.",
		example: "healthy: etcd",
		judges:  func(system string) bool { return system == "bosh" },
		compile: func(c *Compiler, s Step, system string) Action {
			c.Refuse(s.Place, OneOf("system", system, "etcd", "bosh"))
			if system == "etcd" {
				return withoutOutput(kit.MembersHealthy)
			}
			c.uses(s.Place, "bosh")
			return withoutOutput(kit.JobsRun().Run)
		},
	})
}
