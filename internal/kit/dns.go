package kit

import (
	"context"
	"time"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/sim/dns"
)

// DNS is the step that gives the cluster its DNS, on the control-plane node. With NSX, the add-ons errand does that.
func DNS(ctx context.Context, p *harness.Platform) error {
	if p.Needs.NSX {
		return RolledOut(dns.Deployment.Namespace, dns.Deployment.Name)(ctx, p)
	}
	addon := dns.Addon{Node: p.ControlPlane, Deadline: 10 * time.Minute}
	return InOrder(Apply(addon.Manifests()), RolledOut(dns.Deployment.Namespace, dns.Deployment.Name))(ctx, p)
}
