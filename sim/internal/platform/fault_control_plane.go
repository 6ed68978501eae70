package platform

import (
	"context"
	"time"

	"github.com/relapse-harness/relapse/internal/protocol/self"
)

type componentArguments struct {
	Component string `json:"component" jsonschema:"enum=kube-controller-manager,enum=kube-scheduler" jsonschema_description:"Which one."`
}

var _ = addFault(fault[componentArguments]{
	name:         "stop-component",
	doc:          "Stops controller-manager or the scheduler, until it is started on a control-plane host.",
	throughHosts: true,
	inject: func(ctx context.Context, p *platform, a componentArguments) (string, error) {
		if cluster := p.kind(); cluster != nil {
			return a.Component, cluster.StopComponent(a.Component)
		}
		return a.Component, p.simulated.SetComponent(ctx, a.Component, false)
	},
})

type controlPlaneCertificateArguments struct {
	Certificate string `json:"certificate" jsonschema_description:"Its name in kubeadm certs check-expiration, such as scheduler.conf."`
}

var _ = addFault(fault[controlPlaneCertificateArguments]{
	name:         "expire-control-plane-certificate",
	doc:          "Gives a component of the control plane a certificate that expired a minute ago, and restarts the component.",
	throughHosts: true,
	inject: func(ctx context.Context, p *platform, a controlPlaneCertificateArguments) (string, error) {
		if cluster := p.kind(); cluster != nil {
			return a.Certificate, cluster.ExpireCertificate(ctx, a.Certificate, time.Now().Add(-time.Minute))
		}
		cluster := p.simulated
		if err := cluster.RenewCertificate(a.Certificate, time.Now().Add(-time.Minute)); err != nil {
			return "", err
		}
		component := self.KubeAPIServer
		switch a.Certificate {
		case "controller-manager.conf":
			component = self.ControllerManager
		case "scheduler.conf":
			component = self.Scheduler
		}
		if err := cluster.SetComponent(ctx, component, false); err != nil {
			return "", err
		}
		return a.Certificate, cluster.SetComponent(ctx, component, true)
	},
})
