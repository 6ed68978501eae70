package platform

import (
	"context"
	"time"
)

type burstArguments struct {
	For string `json:"for" jsonschema:"pattern=^([0-9.]+(ns|µs|ms|s|m|h))+$" jsonschema_description:"How long, such as 3s."`
}

var _ = addFault(fault[burstArguments]{
	name:  "task-burst",
	doc:   "Takes every free slot of vCenter's task queue for a time.",
	needs: "vcenter",
	inject: func(_ context.Context, p *platform, a burstArguments) (string, error) {
		length, err := time.ParseDuration(a.For)
		if err != nil {
			return "", err
		}
		p.vcenter.Burst(length)
		return "", nil
	},
})
