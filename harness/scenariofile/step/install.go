package step

import (
	"github.com/relapse-harness/relapse/harness/kit"
)

func init() {
	declare(definition[string]{
		key: "install", group: kubernetes,
		doc:     "Installs an add-on. The only one is dns: CoreDNS, whose objects are all named kube-dns, in kube-system.",
		example: "install: dns",
		compile: func(c *Compiler, s Step, addon string) Action {
			c.Refuse(s.Place, OneOf("add-on", addon, "dns"))
			return withoutOutput(kit.DNS)
		},
	})
}
