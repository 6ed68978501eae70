package platform

import (
	"context"
	"sync"

	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/cluster/standin"
)

var _ = addSystem(system{name: "stand-ins", after: []string{"kubernetes"}, start: serveStandIns})

// serveStandIns starts nothing until a site is opened. Real nodes need no stand-ins, so there the site is only checked.
func serveStandIns(lifetime context.Context, p *platform) error {
	start := sync.OnceValues(func() (*standin.Site, error) {
		if p.simulated == nil {
			site := standin.New(nil)
			return site, site.Start(lifetime, p.admin, nil)
		}
		site, simulation := p.simulated.StandIns()
		return site, site.Start(lifetime, p.admin, simulation)
	})
	handleSite(p, wire.OpenSite, start, func(site *standin.Site, ctx context.Context, how wire.Adoption) (wire.None, error) {
		return wire.None{}, site.Open(ctx, how)
	})
	handleSite(p, wire.CheckSite, start, (*standin.Site).Check)
	handleSite(p, wire.CloseSite, start, func(site *standin.Site, _ context.Context, _ wire.None) ([]string, error) {
		return site.Close(), nil
	})
	handleSite(p, wire.MakeWay, start, (*standin.Site).MakeWay)
	wire.ListLimits.Handle(p.server, func(_ context.Context, sentences []string) (wire.None, error) {
		for _, sentence := range sentences {
			p.record.Limit(record.StandIn, sentence)
		}
		return wire.None{}, nil
	})
	return nil
}

func handleSite[Request, Response any](
	p *platform, op wire.Op[Request, Response], start func() (*standin.Site, error),
	answer func(*standin.Site, context.Context, Request) (Response, error),
) {
	op.Handle(p.server, func(ctx context.Context, request Request) (none Response, _ error) {
		site, err := start()
		if err != nil {
			return none, err
		}
		return answer(site, ctx, request)
	})
}
