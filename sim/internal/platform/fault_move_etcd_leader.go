package platform

import (
	"context"
)

var _ = addFault(fault[struct{}]{
	name: "move-etcd-leader",
	doc:  "Hands etcd's leadership to the next member.",
	inject: func(ctx context.Context, p *platform, _ struct{}) (string, error) {
		return "", p.etcd.MoveLeader(ctx)
	},
})
