package platform

import (
	"context"
	"net/netip"
)

type cutOffArguments struct {
	Address string `json:"address" jsonschema_description:"The pod's IP address."`
}

var _ = addFault(fault[cutOffArguments]{
	name: "cut-off",
	doc:  "Drops traffic from the API server to one pod's address.",
	inject: func(_ context.Context, p *platform, a cutOffArguments) (string, error) {
		address, err := netip.ParseAddr(a.Address)
		if err != nil {
			return "", err
		}
		return "", p.cluster.CutOff(address)
	},
})
