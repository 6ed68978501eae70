package platform

import (
	"context"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

var _ = addSystem(system{name: "users", after: []string{"kubernetes"}, start: serveUsers})

func serveUsers(_ context.Context, p *platform) error {
	users := p.cluster.Users()
	wire.CallServices.Handle(p.server, func(ctx context.Context, _ wire.None) (wire.Availability, error) { return users.CallServices(ctx) })
	wire.TakePulse.Handle(p.server, func(context.Context, wire.None) (wire.Pulse, error) { return users.Pulse(), nil })
	return nil
}
