package harness

import (
	"context"
	"net/netip"
	"time"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// This file has typed shortcuts to the first faults and states. A new fault needs none: Platform.Inject reaches it by name.

// CutOff makes whatever the API server sends to a pod's address vanish. The pod's own node still reaches it.
func (p *Platform) CutOff(ctx context.Context, address netip.Addr) error {
	return wire.CutOff.Do(ctx, p.rpc, address)
}

// BreakOverlay injects a cause into NSX or its agents, at one worker if it is local.
// It returns the subject that a right finding names.
func (p *Platform) BreakOverlay(ctx context.Context, cause format.Cause, worker int) (string, error) {
	return wire.BreakOverlay.Call(ctx, p.rpc, wire.OverlayFault{Cause: cause, Worker: worker})
}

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

// Isolate makes a VM inaccessible.
func (v VCenter) Isolate(ctx context.Context, vm string) error {
	return wire.IsolateVM.Do(ctx, v.rpc, vm)
}

// RotatePassword gives an account a password that nobody is told. Its sessions go on.
func (v VCenter) RotatePassword(ctx context.Context, account string) error {
	return wire.RotatePassword.Do(ctx, v.rpc, account)
}

// Burst fills the task queue with work that ends by itself after d.
func (v VCenter) Burst(ctx context.Context, d time.Duration) error {
	return wire.TaskBurst.Do(ctx, v.rpc, d)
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

// MoveLeader hands leadership to another member.
func (e Etcd) MoveLeader(ctx context.Context) error {
	return wire.MoveLeader.Do(ctx, e.rpc, wire.None{})
}

// ReplaceConfig installs a new configuration directory on a member's host and deletes
// the one that the member is using. With badKeypair, the new key does not match its certificate.
func (e Etcd) ReplaceConfig(ctx context.Context, member int, badKeypair bool) error {
	return wire.ReplaceConfig.Do(ctx, e.rpc, wire.MemberFault{Member: member, BadKeypair: badKeypair})
}

// ExpireCertificate gives a member a serving certificate whose time has run out. Open connections go on.
func (e Etcd) ExpireCertificate(ctx context.Context, member int) error {
	return wire.ExpireCertificate.Do(ctx, e.rpc, member)
}
