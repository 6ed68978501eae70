package platform

import (
	"context"
)

var _ = addFault(fault[memberArgument]{
	name: "lose-etcd-data",
	doc:  "Restarts an etcd member with an empty data directory. It cannot start while its peers remember it.",
	inject: func(_ context.Context, p *platform, a memberArgument) (string, error) {
		member := p.etcd.Members[a.Member]
		if err := member.LoseData(); err != nil {
			return "", err
		}
		_ = member.Start() // Its log says why it fails.
		return "", nil
	},
})
