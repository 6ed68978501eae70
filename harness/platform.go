package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// Platform is a scenario's handle on the running system. What is done through
// it has the harness's own identity, and so is never taken for the remediation's work.
type Platform struct {
	Kube client.WithWatch
	// Needs is what it was booted with.
	Needs Needs
	// ControlPlane and Workers are the names of the nodes.
	ControlPlane string
	Workers      []string
	VCenter      VCenter
	Etcd         Etcd

	rpc     *wire.Client
	access  wire.Access
	records *record.Reader
	dir     string
	clock   clock
	// gone closes when the platform's process has ended.
	gone <-chan struct{}
	stop func() error
}

// Paced stretches a wait that depends on how fast a pod starts, as measured on the embedded backend.
func (p *Platform) Paced(d time.Duration) time.Duration {
	return d * time.Duration(max(p.access.Pace, 1))
}

// Excuse extends every budget that is running. It is for time in which a check saw real progress.
func (p *Platform) Excuse(d time.Duration) { p.clock.lost.Add(int64(d)) }

// Apply applies YAML documents in order.
func (p *Platform) Apply(ctx context.Context, documents string) error {
	return kube.Apply(ctx, p.Kube, "site", documents)
}

// Records returns what the platform has recorded so far.
func (p *Platform) Records() ([]Record, error) { return p.records.All() }

// RunOn runs a shell command on a simulated host. It returns the output even if the command fails.
func (p *Platform) RunOn(ctx context.Context, host, command string) (string, error) {
	result, err := wire.RunOn.Call(ctx, p.rpc, wire.HostCommand{Host: host, Command: command})
	if err == nil && result.Status != 0 {
		err = fmt.Errorf("%s on %s: status %d: %s", command, host, result.Status, text.LastLine(result.Output))
	}
	return result.Output, err
}

// Shell runs a command in a folder of this machine, with kubectl, etcdctl and govc logged in as the harness.
// It returns the output even if the command fails, and ends whatever the command has left running.
func (p *Platform) Shell(ctx context.Context, dir, command string) (string, error) {
	files, err := os.MkdirTemp(p.dir, "shell-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(files)
	process, err := remediation.Start(remediation.Config{Command: command, Dir: files, WorkDir: dir, Target: p.access.Harness})
	if err != nil {
		return "", err
	}
	select {
	case <-process.Exited:
		err = process.Err
	case <-ctx.Done():
		err = ctx.Err()
	}
	if process.Kill(); err != nil {
		err = fmt.Errorf("%w: %s", err, text.LastLine(process.Output()))
	}
	return process.Output(), err
}

// Inject causes a named fault, which the manual lists with its arguments. They are given as a JSON object.
// It returns the subject that a right finding names, if the fault has one.
func (p *Platform) Inject(ctx context.Context, fault string, arguments json.RawMessage) (string, error) {
	return wire.Inject.Call(ctx, p.rpc, wire.FaultCall{Name: fault, Arguments: arguments})
}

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
