package platform

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/internal/protocol/self"
)

type componentArguments struct {
	Component string `json:"component" jsonschema:"enum=kube-controller-manager,enum=kube-scheduler" jsonschema_description:"Which one."`
}

var _ = addFault(fault[componentArguments]{
	name:         "stop-component",
	doc:          "Stops controller-manager or the scheduler on every host. Under kubeadm its manifest moves to /etc/kubernetes.",
	throughHosts: true,
	inject: func(ctx context.Context, p *platform, a componentArguments) (string, error) {
		if cluster := p.kind(); cluster != nil {
			return a.Component, cluster.StopComponent(a.Component)
		}
		var err error
		for _, host := range p.controlPlaneHosts {
			if p.BOSH {
				err = errors.Join(err, host.Service(a.Component).Apply(ctx, "stop"))
			} else {
				err = errors.Join(err, moveManifestAway(host, a.Component))
			}
		}
		return a.Component, err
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
		if err := p.renewCertificate(a.Certificate, time.Now().Add(-time.Minute)); err != nil {
			return "", err
		}
		// Every replica stops before one starts, since the others would go on with the old certificate.
		var err error
		for _, verb := range []string{"stop", "start"} {
			for _, host := range p.controlPlaneHosts {
				if component := userOf(a.Certificate); component != "" {
					err = errors.Join(err, host.Service(component).Apply(ctx, verb))
				}
			}
		}
		return a.Certificate, err
	},
})

// userOf is the component that has to be restarted to read a certificate, if any has.
func userOf(certificate string) string {
	switch {
	case certificate == "controller-manager.conf":
		return self.ControllerManager
	case certificate == "scheduler.conf":
		return self.Scheduler
	case strings.HasPrefix(certificate, "apiserver") || certificate == "front-proxy-client":
		return self.KubeAPIServer
	}
	return ""
}

var _ = addFault(fault[controlPlaneCertificateArguments]{
	name:     "renew-control-plane-certificate",
	doc:      "Writes a new certificate on every host of the control plane, or all of them for the name all, and restarts nothing.",
	backends: []string{embeddedBackend},
	inject: func(_ context.Context, p *platform, a controlPlaneCertificateArguments) (string, error) {
		return a.Certificate, p.renewCertificate(a.Certificate, time.Time{})
	},
})
