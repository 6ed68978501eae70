package platform

import (
	"context"

	"github.com/relapse-harness/relapse/pipeline/format"
)

type overlayArguments struct {
	Cause  format.Cause `json:"cause" jsonschema_description:"A cause in the overlay, as doctor names it, such as overlay-mtu."`
	Worker int          `json:"worker,omitempty" jsonschema:"minimum=0" jsonschema_description:"The worker's index, if the cause is local."`
}

var _ = addFault(fault[overlayArguments]{
	name:  "break-overlay",
	doc:   "Breaks the pod network that NSX provides, by one of its known causes.",
	needs: "nsx",
	inject: func(ctx context.Context, p *platform, a overlayArguments) (string, error) {
		p.bosh.Hurried.Store(true)
		return p.nsx.Break(ctx, a.Cause, a.Worker)
	},
})
