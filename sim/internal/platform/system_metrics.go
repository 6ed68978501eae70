package platform

import (
	"context"
	"fmt"

	"github.com/relapse-harness/relapse/internal/client/kube"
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
	api, err := kube.Config(p.platformKubeconfig())
	if err != nil {
		return fmt.Errorf("load the platform's kubeconfig: %w", err)
	}
	config := metrics.Config{Kube: api, Etcd: p.store}
	config.Simulated, _ = p.cluster.(metrics.Simulated)
	targets, err := metrics.Start(context.WithoutCancel(ctx), config)
	if err != nil {
		return err
	}
	p.publish(func(access *wire.Access) { access.Targets = targets })
	return nil
}
