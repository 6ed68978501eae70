package wire

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/relapse-harness/relapse/internal/protocol/site"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// Spec is the platform that a run asks for.
type Spec struct {
	// Engine and NodeImage are empty for the embedded backend.
	Engine, NodeImage string
	// Upstream is a folder of control-plane binaries, which the embedded backend runs in place of the linked ones.
	Upstream string

	// Logs is the folder for component logs.
	Logs string
	Needs
	// Site gives the names of hosts, deployments and NSX objects.
	Site site.Site
	// Restricted leaves the remediation's user with no permission but what is then granted to it.
	Restricted bool

	// Metrics has every component serve its metrics, and adds kube-state-metrics.
	Metrics bool
	// Local is what a site file adds.
	Local Local
}

// Access is how to reach a platform that has booted.
type Access struct {
	// Operator is all that the remediation gets.
	Operator format.Target
	// Harness is the harness's own identity in Kubernetes, etcd and vCenter.
	Harness format.Target
	// JudgeCert and JudgeKey are the judge's identity in Kubernetes. They are in no file, so a remediation cannot find them.
	JudgeCert, JudgeKey []byte
	// FaultCert and FaultKey are the same for the steps of the fault.
	FaultCert, FaultKey []byte
	// PodVCenter is how pods log in to vCenter, and CSILogin how the CSI driver does. Their CAFile is on the host.
	PodVCenter, CSILogin format.Endpoint
	ControlPlane         string
	Workers              []string
	// Secrets must not appear in a report.
	Secrets []string
	Timers  []Timer
	// Pace multiplies every wait that depends on how fast a pod starts.
	Pace int
	// Targets are where metrics can be scraped, if the Spec asked for them.
	Targets []ScrapeTarget
}

// Timer is a production setting that a run shortens.
type Timer struct {
	Name       string `json:"name"`
	Value      string `json:"value"`
	Production string `json:"production"`
}

// The timers of leader election. A lease's holder gives up on a write after half of RenewDeadline, which
// is the shortest that leaves a webhook the 3 seconds to which Gatekeeper lowered its timeout.
const (
	LeaseDuration = 7500 * time.Millisecond
	RenewDeadline = 7 * time.Second
	RetryPeriod   = 250 * time.Millisecond
)

// HostCommand is a shell command for a simulated host.
type HostCommand struct{ Host, Command string }

// HostResult is what it printed, and its exit status.
type HostResult struct {
	Output string
	Status int
}

// VCenterState is the truth about vCenter, which no client can forge.
type VCenterState struct {
	Running bool
	// Queued of Capacity slots are taken, Abandoned of them by operations whose caller has left.
	Queued, Abandoned, Capacity int
	// Calls and Failures count attach and detach requests since boot.
	Calls, Failures int
	VMs             []VM
	Volumes         []Volume
	// Unregistered are the volumes whose disk exists and is unknown to CNS. LastUnregistered is when that last happened to one.
	Unregistered     []string
	LastUnregistered time.Time
}

// Runs reports whether there is a VM of that name that is accessible and on.
func (s VCenterState) Runs(vm string) bool {
	return slices.Contains(s.VMs, VM{Name: vm, Accessible: true, PoweredOn: true})
}

// VM is a virtual machine in the inventory.
type VM struct {
	Name                  string
	Accessible, PoweredOn bool
}

// Volume is a CNS volume and the VM that it is attached to, if any.
type Volume struct{ ID, VM string }

// OverlayState is what the pod network carries.
type OverlayState struct {
	// MTU is the largest pod packet that crosses a tunnel.
	MTU int
	// Refusing counts the workers on which a new pod gets no network.
	Refusing int
}

// FaultCall names a fault, and has its arguments as a JSON object.
type FaultCall struct {
	Name      string
	Arguments json.RawMessage
}

// The operations of the platform process.
const (
	// Inject returns the subject that a right finding names, if the fault has one.
	Inject  Op[FaultCall, string]       = "inject"
	Boot    Op[Spec, Access]            = "boot"
	RunOn   Op[HostCommand, HostResult] = "hosts.run"
	VCenter Op[None, VCenterState]      = "vcenter.state"
	// CreateVolume takes a name and returns the volume's id.
	CreateVolume Op[string, string]     = "vcenter.create-volume"
	EtcdLeader   Op[None, int]          = "etcd.leader"
	Overlay      Op[None, OverlayState] = "nsx.state"
)
