package platform

import (
	"context"

	"github.com/relapse-harness/relapse/sim/internal/systems/kubeadm"
)

var _ = addFault(fault[memberArgument]{
	name: "stop-etcd-member",
	doc:  "Stops an etcd member's process. It stays in the list of members. Under kubeadm its manifest moves to /etc/kubernetes.",
	inject: func(_ context.Context, p *platform, a memberArgument) (string, error) {
		member, err := p.member(a)
		if err != nil {
			return "", err
		}
		if p.simulatesKubeadm() {
			return "", moveManifestAway(p.controlPlaneHosts[a.Member], kubeadm.Etcd)
		}
		member.Stop()
		return "", nil
	},
})
