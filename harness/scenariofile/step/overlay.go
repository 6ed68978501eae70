package step

import (
	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// OverlayFault is one of the causes of kube-dns-overlay.
type OverlayFault struct {
	// Cause is its name, such as overlay-mtu.
	Cause format.Cause `json:"cause"`
	// Worker is the number of the worker that it strikes, if it is local to one.
	Worker int `json:"worker,omitempty"`
}

func init() {
	declare(definition[OverlayFault]{
		key: "breakOverlay", group: vsphere, needs: "nsx", output: true,
		doc:     "Causes one of the faults of kube-dns-overlay. The output is its subject.",
		example: "breakOverlay: {cause: overlay-mtu}",
		compile: func(c *Compiler, s Step, overlay OverlayFault) Action {
			c.Refuse(s.Place, overlay.Cause.Check())
			c.requireWorker(s.Place, overlay.Worker)
			return injecting("break-overlay", harness.Arguments{"cause": overlay.Cause, "worker": overlay.Worker})
		},
	})
}
