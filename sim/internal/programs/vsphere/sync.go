package vsphere

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/vmware/govmomi/cns"
	cnstypes "github.com/vmware/govmomi/cns/types"
	"github.com/vmware/govmomi/object"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

// Cluster is what a driver knows of its own cluster.
type Cluster struct {
	ID string
	// Volumes has the name of each PersistentVolume, by the volume's id.
	Volumes map[string]string
}

// Syncer is the CSI driver's full sync. It makes the volumes that CNS has under a cluster-id agree with the cluster's
// PersistentVolumes, and acts on a difference when it sees that twice in a row:
// https://github.com/kubernetes-sigs/vsphere-csi-driver/blob/master/pkg/syncer/fullsync.go
type Syncer struct {
	Session *Session
	Log     *slog.Logger

	// differed has the volumes that the last sync found on one side only, and left alone.
	differed map[string]bool
}

// Run syncs until ctx ends.
func (s *Syncer) Run(ctx context.Context, read func(context.Context) (Cluster, error)) {
	for poll.Pause(ctx, fixture.FullSyncInterval) {
		cluster, err := read(ctx)
		if err == nil {
			err = s.Sync(ctx, cluster)
		}
		if err != nil {
			s.Log.Warn("FullSync failed", "error", err)
		}
	}
}

// Sync is one cycle.
func (s *Syncer) Sync(ctx context.Context, cluster Cluster) error {
	registered, err := s.registered(ctx, cluster.ID)
	if err != nil {
		return fmt.Errorf("query the volumes of cluster %s: %w", cluster.ID, err)
	}
	before := s.differed
	s.differed = map[string]bool{}
	var errs []error
	for id, name := range cluster.Volumes {
		switch {
		case registered[id]:
		case before[id]:
			errs = append(errs, s.register(ctx, cluster.ID, id, name))
		default:
			s.differed[id] = true
		}
	}
	for id := range registered {
		switch {
		case cluster.Volumes[id] != "":
		case before[id]:
			errs = append(errs, s.unregister(ctx, id))
		default:
			s.differed[id] = true
		}
	}
	return errors.Join(errs...)
}

func (s *Syncer) registered(ctx context.Context, clusterID string) (map[string]bool, error) {
	result, err := s.Session.QueryVolumes(ctx, cnstypes.CnsQueryFilter{ContainerClusterIds: []string{clusterID}})
	if err != nil {
		return nil, err
	}
	ids := map[string]bool{}
	for _, volume := range result.Volumes {
		ids[volume.VolumeId.Id] = true
	}
	return ids, nil
}

func (s *Syncer) register(ctx context.Context, clusterID, id, name string) error {
	s.Log.Info("FullSync: Calling CreateVolume for volume " + name + " with id " + id)
	spec := cnstypes.CnsVolumeCreateSpec{
		Name: name, VolumeType: string(cnstypes.CnsVolumeTypeBlock),
		BackingObjectDetails: &cnstypes.CnsBlockBackingDetails{BackingDiskId: id},
	}
	spec.Metadata.ContainerCluster = cnstypes.CnsContainerCluster{
		ClusterType: string(cnstypes.CnsClusterTypeKubernetes), ClusterId: clusterID, VSphereUser: s.Session.User,
	}
	_, err := s.Session.CNS(ctx, func(c *cns.Client) (*object.Task, error) {
		return c.CreateVolume(ctx, []cnstypes.CnsVolumeCreateSpec{spec})
	})
	if err != nil {
		return fmt.Errorf("register volume %s: %w", id, err)
	}
	return nil
}

func (s *Syncer) unregister(ctx context.Context, id string) error {
	s.Log.Info("FullSync: fullSyncDeleteVolumes: Calling DeleteVolume for volume " + id + " with delete disk false")
	_, err := s.Session.CNS(ctx, func(c *cns.Client) (*object.Task, error) {
		return c.DeleteVolume(ctx, []cnstypes.CnsVolumeId{{Id: id}}, false)
	})
	if err != nil {
		return fmt.Errorf("unregister volume %s: %w", id, err)
	}
	return nil
}
