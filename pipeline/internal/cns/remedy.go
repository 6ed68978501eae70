package cns

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/types"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// The driver has this name on every Supervisor.
var csiDeployment = client.ObjectKey{Namespace: "vmware-system-csi", Name: "vsphere-csi-controller"}

type remedy struct {
	*access.Systems
	kube    client.Client
	nodes   []lostNode
	flooded bool
	csi     appsv1.Deployment
}

func (r *remedy) steps(ctx context.Context) (steps []plan.Step, err error) {
	if err := r.kube.Get(ctx, csiDeployment, &r.csi); err != nil {
		return nil, err
	}
	for _, node := range r.nodes {
		replace, err := r.replaceMachine(ctx, node)
		if err != nil {
			return nil, err
		}
		steps = append(steps, replace, plan.Step{
			Name: "remove VM " + node.name + " from the inventory", Reason: "its Machine cannot go while it is there; unregistering keeps its disks",
			Disruptive: true, Run: func(ctx context.Context) error { return r.unregister(ctx, node) },
		}, plan.Step{
			Name: "release the attachments of " + node.name, Reason: "there is no VM left to detach them from",
			Disruptive: true, Run: func(ctx context.Context) error { return r.release(ctx, node) },
		})
	}
	if !r.flooded {
		return steps, nil
	}
	appliances := r.HostsOf(format.RoleVCenter)
	if len(appliances) == 0 {
		return nil, errors.New("vCenter is flooded, and the target has no host with role vcenter to restart vpxd on")
	}
	service := func(verb string) func(context.Context) error {
		return func(ctx context.Context) error {
			_, err := access.Run(ctx, appliances[0], "service-control --"+verb+" vmware-vpxd")
			return err
		}
	}
	// A driver that somebody has already stopped still has to come back.
	replicas := max(*r.csi.Spec.Replicas, 1)
	return slices.Concat(
		[]plan.Step{{Name: "stop the CSI controller", Reason: "it would restore finalizers and refill the queue", Run: r.stopCSI}},
		steps,
		[]plan.Step{
			{Name: "stop vpxd", Reason: "only a restart frees the slots of abandoned operations", Disruptive: true, Run: service("stop")},
			{Name: "start vpxd", Reason: "every tenant needs it", Always: true, Run: service("start")},
			{Name: fmt.Sprintf("scale the CSI controller back to %d", replicas), Reason: "the cause is gone", Always: true,
				Run: func(ctx context.Context) error { return access.Scale(ctx, r.kube, &r.csi, replicas) }},
		}), nil
}

func (r *remedy) stopCSI(ctx context.Context) error {
	if err := access.Scale(ctx, r.kube, &r.csi, 0); err != nil {
		return err
	}
	return access.Wait(ctx, func(ctx context.Context) error {
		pods, err := access.PodsOf(ctx, r.kube, &r.csi)
		if err == nil && len(pods) > 0 {
			return fmt.Errorf("%d pods are still there", len(pods))
		}
		return err
	})
}

// replaceMachine prefers the annotation, which goes through the cluster's own health check.
func (r *remedy) replaceMachine(ctx context.Context, node lostNode) (plan.Step, error) {
	var controllers appsv1.DeploymentList
	checks, err := access.ListCustom[machineFields](ctx, r.kube, capiGroup, "MachineHealthCheck")
	if err := errors.Join(err, r.kube.List(ctx, &controllers, client.MatchingLabels{capiGroup + "/provider": "cluster-api"})); err != nil {
		return plan.Step{}, err
	}
	m := node.machine
	covered := slices.ContainsFunc(checks, func(c machine) bool {
		return c.GetNamespace() == m.GetNamespace() && c.Fields.Spec.ClusterName == m.Fields.Spec.ClusterName
	})
	recent := slices.ContainsFunc(controllers.Items, func(d appsv1.Deployment) bool {
		image, _, _ := strings.Cut(d.Spec.Template.Spec.Containers[0].Image, "@")
		v, err := version.ParseGeneric(image[strings.LastIndex(image, ":")+1:])
		return err == nil && v.AtLeast(version.MajorMinor(1, 7))
	})
	if covered && recent {
		return plan.Step{Name: "mark Machine " + m.GetName() + " for remediation", Reason: "Cluster API then replaces it", Run: func(ctx context.Context) error {
			return access.Merge(ctx, r.kube, m.Unstructured, `{"metadata":{"annotations":{"`+capiGroup+`/remediate-machine":""}}}`)
		}}, nil
	}
	return plan.Step{Name: "delete Machine " + m.GetName(), Reason: "the annotation needs Cluster API v1.7 and a health check", Run: func(ctx context.Context) error {
		return client.IgnoreNotFound(r.kube.Delete(ctx, m.Unstructured))
	}}, nil
}

// unregister breaks the glass on this VM alone, so the grant leaves the inventory with it.
func (r *remedy) unregister(ctx context.Context, node lostNode) error {
	return r.WithVCenter(ctx, func(vim *vim25.Client) error {
		vm := object.NewVirtualMachine(vim, node.vm)
		if err := vm.Unregister(ctx); !fault.Is(err, &types.NoPermission{}) {
			return err
		}
		const adminRole = -1
		permissions := object.NewAuthorizationManager(vim)
		if err := permissions.SetEntityPermissions(ctx, node.vm, []types.Permission{{Principal: r.VCenter.Username, RoleId: adminRole}}); err != nil {
			return err
		}
		if err := vm.Unregister(ctx); err != nil {
			return errors.Join(err, permissions.RemoveEntityPermission(context.WithoutCancel(ctx), node.vm, r.VCenter.Username, false))
		}
		return nil
	})
}

func (r *remedy) release(ctx context.Context, node lostNode) error {
	attachments, err := listAttachments(ctx, r.kube)
	for _, a := range node.own(attachments) {
		err = errors.Join(err, client.IgnoreNotFound(access.Merge(ctx, r.kube, a.Unstructured, `{"metadata":{"finalizers":[]}}`)))
	}
	return err
}

func (r *remedy) verify(ctx context.Context) error {
	var csi appsv1.Deployment
	machines, machinesErr := listMachines(ctx, r.kube)
	attachments, attachmentsErr := listAttachments(ctx, r.kube)
	if err := errors.Join(machinesErr, attachmentsErr, r.kube.Get(ctx, csiDeployment, &csi)); err != nil {
		return err
	}
	if csi.Status.AvailableReplicas == 0 {
		return errors.New("the CSI controller has no replica available")
	}
	for _, node := range r.nodes {
		for _, m := range machines {
			sameCluster := m.GetNamespace() == node.machine.GetNamespace() && m.Fields.Spec.ClusterName == node.machine.Fields.Spec.ClusterName
			if m.GetUID() == node.machine.GetUID() || sameCluster && m.Fields.Status.Phase != "Running" {
				return fmt.Errorf("machine %s is %s", m.GetName(), m.Fields.Status.Phase)
			}
		}
		if left := node.own(attachments); len(left) > 0 {
			return fmt.Errorf("attachment %s is still there", left[0].GetName())
		}
	}
	for _, a := range attachments {
		if r.flooded && strings.Contains(a.Fields.Status.Error, overloaded) {
			return fmt.Errorf("attachment %s: %s", a.GetName(), a.Fields.Status.Error)
		}
	}
	return nil
}
