package platform

import (
	"context"
)

var _ = addFault(fault[memberArgument]{
	name: "lose-etcd-data",
	doc:  "Restarts an etcd member with an empty data directory. It cannot start while its peers remember it.",
	inject: func(_ context.Context, p *platform, a memberArgument) (string, error) {
		member, err := p.member(a)
		if err != nil {
			return "", err
		}
		if err := member.LoseData(); err != nil {
			return "", err
		}
		// A kubelet starts it again by itself.
		if !p.simulatesKubeadm() {
			_ = member.Start() // Its log says why it fails.
		}
		return "", nil
	},
})
