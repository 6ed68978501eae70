package platform

import (
	"context"
	"strings"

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
	for i := range p.etcd.Members {
		config.EtcdInstances = append(config.EtcdInstances, strings.ReplaceAll(p.MemberHost(i), "/", "-")+":2379")
	}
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
