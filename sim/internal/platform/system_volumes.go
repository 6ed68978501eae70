package platform

import (
	"context"
	"fmt"

	"k8s.io/client-go/kubernetes"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/backend/kind"
)

// These are the volumes that no simulated host has among its files: the disks that CSI attaches, and all those of real nodes.
var _ = addSystem(system{name: "volumes", after: []string{"kubernetes"}, start: findVolumes, inventory: volumeInventory})

func findVolumes(_ context.Context, p *platform) error {
	if p.kind() == nil {
		p.volumeFiles = p.simulated.Disks().Files
		return nil
	}
	api, err := kubernetes.NewForConfig(p.admin)
	if err != nil {
		return fmt.Errorf("make a Kubernetes client: %w", err)
	}
	p.volumeFiles = (&kind.Volumes{Cluster: p.kind(), API: api}).Files
	return nil
}

func volumeInventory(ctx context.Context, p *platform) wire.Items {
	files, err := p.volumeFiles(ctx)
	if err != nil {
		fmt.Fprintln(p.fleet.Log, err)
		return wire.Items{Unread: []string{wire.UnreadVolumes}}
	}
	return wire.Items{Files: files}
}
