package platform

import (
	"context"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/systems/metrics"
)

var _ = addSystem(system{
	name:   "metrics",
	after:  []string{"kubernetes", "etcd"},
	wanted: func(spec wire.Spec) bool { return spec.Metrics },
	start:  startMetrics,
})

func startMetrics(ctx context.Context, p *platform) error {
	config := metrics.Config{Kube: p.admin, Etcd: p.store}
	if p.simulated != nil {
		config.Simulated = p.simulated
	}
	targets, err := metrics.Start(context.WithoutCancel(ctx), config)
	if err != nil {
		return err
	}
	p.publish(func(access *wire.Access) { access.Targets = targets })
	return nil
}
