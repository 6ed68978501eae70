package kit

import (
	"context"
	"time"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

// DNS is the step that gives the cluster its DNS, on the control-plane node. With NSX, the add-ons errand does that.
func DNS(ctx context.Context, p *harness.Platform) error {
	rolledOut := RolledOut(fixture.DNSDeployment.Namespace, fixture.DNSDeployment.Name)
	if p.Needs.NSX {
		return rolledOut(ctx, p)
	}
	addon := fixture.DNSAddon{Node: p.ControlPlane, Deadline: 10 * time.Minute}
	return InOrder(Apply(addon.Manifests()), rolledOut)(ctx, p)
}
