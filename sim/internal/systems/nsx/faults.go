package nsx

import (
	"context"
	"fmt"
	"strings"

	"github.com/relapse-harness/relapse/pipeline/format"
)

// Break injects one cause, on that worker or its host if it is local, and returns the subject of a right finding.
func (n *NSX) Break(ctx context.Context, cause format.Cause, worker int) (subject string, err error) {
	if worker < 0 || worker >= len(n.nodes) {
		return "", fmt.Errorf("there is no worker %d", worker)
	}
	if cause == format.NodeAgentDown {
		vm := n.deployment.WorkerVMs[worker]
		return vm.Name, vm.Job("nsx-node-agent").Set(ctx, false)
	}
	node, settings := n.nodes[worker], n.deployment.Settings()
	n.change(func() {
		switch cause {
		case format.OverlayMTU:
			n.overlayProfile().MTU, subject = 1500, n.overlayProfile().ID
		case format.PhysicalMTU:
			n.physicalMTU, subject = 1500, "underlay"
		case format.IPPoolOverlap:
			n.pools[2].Subnets[0].Ranges[0].Start = "10.40.14.100"
			a, b, _ := n.overlappingPools()
			subject = a + "," + b
		case format.HostnameUnderscore:
			settings.ExternalHostname = strings.Replace(settings.ExternalHostname, "-", "_", 1)
			subject = settings.ExternalHostname
		case format.PostDeployOff:
			settings.PostDeploy, subject = false, "director"
		case format.NSXUnhealthy:
			n.controlStatus, subject = "UNSTABLE", "control-cluster"
		case format.HyperbusMissing:
			node.hasHyperbus, subject = false, node.name
		case format.HyperbusUnhealthy:
			node.hyperbusWell, subject = false, node.name
		case format.NCPDisconnected:
			n.ncpConnected, subject = false, "ncp"
		default:
			err = fmt.Errorf("%s is not a fault of the overlay", cause)
		}
		n.deployment.Configure(settings)
	})
	return subject, err
}
