package platform

import (
	"context"

	certificatesv1 "k8s.io/api/certificates/v1"
)

var _ = addFault(fault[nodeArguments]{
	name: "bootstrap-kubelet-certificate",
	doc: "Turns on serverTLSBootstrap for a kubelet. It gives up its serving certificate and requests another, " +
		"and has none until that request is approved.",
	inject: func(ctx context.Context, p *platform, a nodeArguments) (string, error) {
		if cluster := p.kind(); cluster != nil {
			return certificatesv1.KubeletServingSignerName, cluster.BootstrapServing(ctx, a.Node)
		}
		return certificatesv1.KubeletServingSignerName, p.simulated.BootstrapServing(ctx, a.Node)
	},
})
