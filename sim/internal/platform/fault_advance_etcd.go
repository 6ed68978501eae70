package platform

import (
	"context"
)

type advanceArguments struct {
	Revisions int `json:"revisions" jsonschema:"minimum=1,maximum=100000" jsonschema_description:"How many writes to make."`
}

var _ = addFault(fault[advanceArguments]{
	name: "advance-etcd",
	doc:  "Raises etcd's revision as hours of a cluster's ordinary writes would, and leaves no key behind.",
	inject: func(ctx context.Context, p *platform, a advanceArguments) (string, error) {
		return "", p.etcd.Advance(ctx, a.Revisions)
	},
})
