package vcenter

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"github.com/relapse-harness/relapse/sim/internal/programs/vsphere"
)

// otherCluster is a Kubernetes cluster of somebody else's, of which vCenter sees only one volume and the driver's full sync.
type otherCluster struct {
	mu         sync.Mutex
	id, volume string
}

// RunOtherCluster starts that cluster, which then runs until ctx ends. If it is running, it only takes the new cluster-id.
func (v *VCenter) RunOtherCluster(ctx context.Context, session *vsphere.Session, clusterID string) error {
	other := &v.otherCluster
	other.mu.Lock()
	defer other.mu.Unlock()
	other.id = clusterID
	if other.volume != "" {
		return nil
	}
	volume, err := v.CreateVolume(ctx, session, "staging-data")
	if err != nil {
		return fmt.Errorf("create the other cluster's volume: %w", err)
	}
	other.volume = volume
	syncer := &vsphere.Syncer{Session: session, Log: slog.New(slog.NewTextHandler(v.log.Writer(), nil))}
	go syncer.Run(ctx, other.read)
	return nil
}

func (o *otherCluster) read(context.Context) (vsphere.Cluster, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return vsphere.Cluster{ID: o.id, Volumes: map[string]string{o.volume: "pvc-" + o.volume}}, nil
}
