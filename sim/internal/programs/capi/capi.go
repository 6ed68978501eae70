// Package capi does what Cluster API's controllers do to its own types: a MachineDeployment keeps a MachineSet,
// that keeps Machines, a Machine keeps a VirtualMachine, and a paused Cluster keeps still.
package capi

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/site"
	"github.com/relapse-harness/relapse/internal/protocol/supervisor/api"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

// Image is the controller manager.
var Image = program.Image{Name: "cluster-api-controller", Tags: []string{fixture.OldCAPI, fixture.CurrentCAPI}, Main: run}

// serialAnnotation counts a set's Machines, so that their names depend on the seed alone.
const serialAnnotation = "machineset.cluster.x-k8s.io/serial"

func run(ctx context.Context, p *program.Process) error {
	m, _, err := p.Manager(manager.Options{Client: program.OwnWrites()})
	if err != nil {
		return err
	}
	watched := []client.Object{
		&clusterv1.Cluster{}, &clusterv1.MachineSet{}, &clusterv1.Machine{}, &clusterv1.MachineHealthCheck{}, &api.VirtualMachine{},
		&clusterv1.MachineDeployment{},
	}
	err = program.PerNamespace(m, "capi", watched...).
		Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			return reconcile.Result{}, Reconcile(ctx, m.GetClient(), req.Namespace, p.Tag)
		}))
	if err != nil {
		return err
	}
	return m.Start(ctx)
}

// pass is one look at one namespace.
type pass struct {
	client.Client
	version     string
	clusters    clusterv1.ClusterList
	deployments clusterv1.MachineDeploymentList
	sets        clusterv1.MachineSetList
	machines    clusterv1.MachineList
	checks      clusterv1.MachineHealthCheckList
	vms         api.VirtualMachineList
}

// Reconcile takes each object of a namespace one step further, as that release of Cluster API would.
func Reconcile(ctx context.Context, c client.Client, namespace, version string) error {
	p := &pass{Client: c, version: version}
	for _, list := range []client.ObjectList{&p.machines, &p.vms, &p.sets, &p.deployments, &p.checks, &p.clusters} {
		if err := c.List(ctx, list, client.InNamespace(namespace)); err != nil {
			return err
		}
	}
	// A cache lists in any order, and the first Machine is the one that a smaller set gives up.
	slices.SortFunc(p.machines.Items, func(a, b clusterv1.Machine) int { return strings.Compare(a.Name, b.Name) })
	slices.SortFunc(p.sets.Items, func(a, b clusterv1.MachineSet) int { return strings.Compare(a.Name, b.Name) })
	var errs []error
	for _, machine := range p.machines.Items {
		errs = append(errs, p.machine(ctx, &machine))
	}
	for _, deployment := range p.deployments.Items {
		errs = append(errs, p.deployment(ctx, &deployment))
	}
	for _, set := range p.sets.Items {
		errs = append(errs, p.set(ctx, &set))
	}
	for _, cluster := range p.clusters.Items {
		errs = append(errs, p.cluster(ctx, &cluster))
	}
	return errors.Join(errs...)
}

// clusterState says whether an object's Cluster exists, and whether the object must be left alone.
func (p *pass) clusterState(obj client.Object, clusterName string) (exists, paused bool) {
	_, paused = obj.GetAnnotations()[clusterv1.PausedAnnotation]
	i := slices.IndexFunc(p.clusters.Items, func(c clusterv1.Cluster) bool { return c.Name == clusterName })
	return i >= 0, paused || i >= 0 && p.clusters.Items[i].Spec.Paused
}

func (p *pass) machinesOf(set *clusterv1.MachineSet) []clusterv1.Machine {
	var owned []clusterv1.Machine
	for _, m := range p.machines.Items {
		if metav1.IsControlledBy(&m, set) {
			owned = append(owned, m)
		}
	}
	return owned
}

func (p *pass) set(ctx context.Context, set *clusterv1.MachineSet) error {
	if exists, paused := p.clusterState(set, set.Spec.ClusterName); !exists || paused {
		return nil
	}
	// A Machine that is being deleted still counts, so a stuck one is not replaced.
	owned, want := p.machinesOf(set), int(ptr.Deref(set.Spec.Replicas, 1))
	if len(owned) > want {
		if slices.ContainsFunc(owned, func(m clusterv1.Machine) bool { return m.DeletionTimestamp != nil }) {
			return nil
		}
		marked := slices.IndexFunc(owned, func(m clusterv1.Machine) bool {
			return metav1.HasAnnotation(m.ObjectMeta, clusterv1.DeleteMachineAnnotation)
		})
		return p.Delete(ctx, &owned[max(marked, 0)])
	}
	if len(owned) == want {
		return nil
	}
	serial, _ := strconv.Atoi(set.Annotations[serialAnnotation])
	metav1.SetMetaDataAnnotation(&set.ObjectMeta, serialAnnotation, strconv.Itoa(serial+want-len(owned)))
	if err := p.Update(ctx, set); err != nil {
		return err
	}
	for i := range want - len(owned) {
		name := set.Name + "-" + site.UUID(int64(serial+i), set.Name)[:5]
		own := labels.Set{clusterv1.ClusterNameLabel: set.Spec.ClusterName, clusterv1.MachineSetNameLabel: set.Name}
		err := p.Create(ctx, &clusterv1.Machine{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: set.Namespace, Name: name, Finalizers: []string{clusterv1.MachineFinalizer},
				Labels:          labels.Merge(set.Labels, own),
				OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(set, clusterv1.GroupVersion.WithKind("MachineSet"))},
			},
			Spec: clusterv1.MachineSpec{
				ClusterName:       set.Spec.ClusterName,
				Version:           set.Spec.Template.Spec.Version,
				InfrastructureRef: corev1.ObjectReference{APIVersion: api.VMOperator.String(), Kind: "VirtualMachine", Name: name},
			},
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) cluster(ctx context.Context, cluster *clusterv1.Cluster) error {
	if _, paused := p.clusterState(cluster, cluster.Name); paused {
		return nil
	}
	problem := "no MachineSet"
	for _, set := range p.sets.Items {
		if set.Spec.ClusterName != cluster.Name {
			continue
		}
		owned, want := p.machinesOf(&set), int(ptr.Deref(set.Spec.Replicas, 1))
		problem = ""
		if len(owned) != want {
			problem = fmt.Sprintf("%d of %d machines exist", len(owned), want)
		}
		for _, m := range owned {
			if len(m.Status.Conditions) == 0 {
				problem = "machine " + m.Name + " is new"
			} else if c := m.Status.Conditions[0]; c.Status != corev1.ConditionTrue {
				problem = "machine " + m.Name + ": " + c.Message
			}
		}
		if problem != "" {
			break
		}
	}
	if !setReady(&cluster.Status.Conditions, problem) {
		return nil
	}
	cluster.Status.Phase = string(clusterv1.ClusterPhaseProvisioned)
	return p.Status().Update(ctx, cluster)
}

// setReady makes Ready the only condition, and reports whether that is a change.
func setReady(conditions *clusterv1.Conditions, problem string) bool {
	ready := clusterv1.Condition{
		Type:               clusterv1.ReadyCondition,
		Status:             corev1.ConditionTrue,
		Message:            problem,
		LastTransitionTime: metav1.Now(),
	}
	if problem != "" {
		ready.Status = corev1.ConditionFalse
	}
	if old := *conditions; len(old) == 1 && old[0].Status == ready.Status && old[0].Message == problem {
		return false
	}
	*conditions = clusterv1.Conditions{ready}
	return true
}
