package kit

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/supervisor"
	"github.com/relapse-harness/relapse/internal/protocol/supervisor/api"
)

var (
	//go:embed cluster.yaml
	clusterManifests string
	//go:embed volume.yaml
	volumeManifests string
)

// SpareClaim belongs to no guest cluster. The checks attach and detach it.
const SpareClaim = "scratch"

// Tenant is a namespace with one guest cluster.
type Tenant struct {
	Namespace, Cluster string
	Nodes, Volumes     int
	// Library is the content library that has the nodes' image. Without one they need no image.
	Library string
}

// Version is the nodes' release of Kubernetes, which chooses their image.
func (Tenant) Version() string { return fixture.NodeVersion }

// Supervisor is the step that installs the Supervisor's controllers, and these tenants beside them.
func Supervisor(install supervisor.Install, tenants ...Tenant) harness.Step {
	return func(ctx context.Context, p *harness.Platform) (err error) {
		install.VMOperator, install.CSI = p.VCenter.PodLogin, p.VCenter.CSILogin
		install.CA, err = os.ReadFile(install.CSI.CAFile)
		if err != nil {
			return fmt.Errorf("read vCenter's authority: %w", err)
		}
		if install.Vanilla {
			return p.Apply(ctx, install.Manifests())
		}
		steps := []harness.Step{Apply(install.Manifests())}
		for _, t := range tenants {
			steps = append(steps, t.SetUp)
		}
		definitions := supervisor.Definitions()
		if install.ImageRegistry {
			definitions += "---\n" + supervisor.ImageDefinitions
		}
		return InOrder(Apply(definitions), Together(steps...))(ctx, p)
	}
}

// Manifests are the namespace and the cluster, with no volume.
func (t Tenant) Manifests() string { return kube.Render(clusterManifests, t) }

// SetUp adds the volumes once every node is there, so that they spread evenly.
func (t Tenant) SetUp(ctx context.Context, p *harness.Platform) error {
	var claims []harness.Step
	for i := range t.Volumes {
		claims = append(claims, t.Claim(fmt.Sprintf("%s-data-%d", t.Cluster, i), true))
	}
	return InOrder(
		Apply(t.Manifests()), t.Claim(SpareClaim, false),
		Await(t.key(), clusterReady), Together(claims...))(ctx, p)
}

// Claim makes a volume in vCenter and a claim on it, which the guest cluster mounts if inUse.
func (t Tenant) Claim(name string, inUse bool) harness.Step {
	return func(ctx context.Context, p *harness.Platform) error {
		id, err := p.VCenter.CreateVolume(ctx, t.Namespace+"-"+name)
		if err != nil {
			return fmt.Errorf("create the volume of claim %s: %w", name, err)
		}
		return p.Apply(ctx, kube.Render(volumeManifests, struct {
			Tenant
			Name, ID string
			InUse    bool
		}{t, name, id, inUse}))
	}
}

// Object only names the cluster.
func (t Tenant) Object() *clusterv1.Cluster {
	return &clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: t.Namespace, Name: t.Cluster}}
}

// Ready checks the guest cluster's Ready condition.
func (t Tenant) Ready(ctx context.Context, p *harness.Platform) error {
	return Holds(t.key(), clusterReady)(ctx, p)
}

func (t Tenant) key() client.ObjectKey { return client.ObjectKeyFromObject(t.Object()) }

func clusterReady(cluster *clusterv1.Cluster) error {
	if len(cluster.Status.Conditions) == 0 {
		return errors.New("cluster " + cluster.Name + " has no status")
	}
	if ready := cluster.Status.Conditions[0]; ready.Status != corev1.ConditionTrue {
		return fmt.Errorf("cluster %s is not Ready: %s", cluster.Name, ready.Message)
	}
	return nil
}

// Holder is the VM that vCenter has a claim's volume attached to, or "".
func Holder(state harness.VCenterState, claim *corev1.PersistentVolumeClaim) string {
	for _, volume := range state.Volumes {
		if "pvc-"+volume.ID == claim.Spec.VolumeName {
			return volume.VM
		}
	}
	return ""
}

// AttachAndDetach goes through the driver, and believes only vCenter.
func (t Tenant) AttachAndDetach(ctx context.Context, p *harness.Platform) error {
	var vms api.VirtualMachineList
	var claim corev1.PersistentVolumeClaim
	err := errors.Join(t.List(ctx, p, &vms), p.Kube.Get(ctx, client.ObjectKey{Namespace: t.Namespace, Name: SpareClaim}, &claim))
	state, stateErr := p.VCenter.State(ctx)
	i := slices.IndexFunc(vms.Items, func(vm api.VirtualMachine) bool { return vm.Status.BiosUUID != "" && state.Runs(vm.Name) })
	if err := errors.Join(err, stateErr); err != nil || i < 0 {
		return cmp.Or(err, errors.New("the cluster has no live node"))
	}
	vm := vms.Items[i]
	a := &api.CnsNodeVmAttachment{
		ObjectMeta: metav1.ObjectMeta{Namespace: t.Namespace, Name: SpareClaim},
		Spec:       api.AttachmentSpec{NodeUUID: vm.Status.BiosUUID, VolumeName: SpareClaim},
	}
	key := client.ObjectKeyFromObject(a)
	// await waits until the attachment is attached to that VM, or with "" until it is gone.
	await := func(to string) error {
		now := a.DeepCopyObject().(*api.CnsNodeVmAttachment)
		return kube.AwaitObject(ctx, p.Kube, now, func(missing error) error {
			gone := missing != nil
			if to == "" && gone || to != "" && !gone && now.Status.Attached {
				return nil
			}
			return fmt.Errorf("attachment %s: %s", key, cmp.Or(now.Status.Error, "the driver has not acted on it"))
		})
	}
	confirm := func(to string) error {
		state, err := p.VCenter.State(ctx)
		if on := Holder(state, &claim); err == nil && on != to {
			return fmt.Errorf("vCenter has the volume on %q, not on %q", on, to)
		}
		return err
	}
	detach := func() error {
		if err := p.Kube.Delete(ctx, a); err != nil {
			return client.IgnoreNotFound(err)
		}
		return await("")
	}
	// The first detach clears what a check that was cut short has left.
	for _, step := range []func() error{
		detach, func() error { return p.Kube.Create(ctx, a) }, func() error { return await(vm.Name) },
		func() error { return confirm(vm.Name) }, detach, func() error { return confirm("") },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
