package harness

import (
	"context"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// VCenter is the handle on the simulated vCenter.
type VCenter struct {
	// PodLogin is how a pod logs in, and CSILogin how the CSI driver does.
	PodLogin, CSILogin format.Endpoint
	rpc                *wire.Client
}

// VCenterState is the simulator's own account of its queue, VMs, volumes and permissions.
type VCenterState = wire.VCenterState

// State reads the truth, whether or not vpxd is running.
func (v VCenter) State(ctx context.Context) (VCenterState, error) {
	return wire.VCenter.Call(ctx, v.rpc, wire.None{})
}

// CreateVolume makes a CNS volume and returns its id.
func (v VCenter) CreateVolume(ctx context.Context, name string) (string, error) {
	return wire.CreateVolume.Call(ctx, v.rpc, name)
}

// Etcd is the handle on the three members behind the API server.
type Etcd struct {
	// Login has one endpoint for each member, in the order of their hosts.
	Login format.Etcd
	rpc   *wire.Client
}

// Leader is the index of the member that leads.
func (e Etcd) Leader(ctx context.Context) (int, error) {
	return wire.EtcdLeader.Call(ctx, e.rpc, wire.None{})
}
