package platform

import (
	"context"
)

var _ = addFault(fault[memberArgument]{
	name: "stop-etcd-member",
	doc:  "Stops an etcd member's process. It stays in the list of members.",
	inject: func(_ context.Context, p *platform, a memberArgument) (string, error) {
		p.etcd.Members[a.Member].Stop()
		return "", nil
	},
})
