// Package vmoperator keeps each VirtualMachine's VM in vCenter and its attachments,
// and stands in for the guest clusters, which move volumes off a node that is lost.
package vmoperator

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/supervisor/api"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
	"github.com/relapse-harness/relapse/sim/internal/programs/vsphere"
)

// Image is the operator.
var Image = program.Image{Name: "vmoperator", Tags: []string{"v1.8.6"}, Main: run}

const finalizer = "virtualmachine.vmoperator.vmware.com"

type operator struct {
	kube      client.Client
	live      client.Reader
	inventory *inventory
}

func run(ctx context.Context, p *program.Process) error {
	session, err := vsphere.FromSecret(p)
	if err != nil {
		return err
	}
	m, live, err := p.Manager(manager.Options{Client: program.OwnWrites()})
	if err != nil {
		return err
	}
	o := &operator{kube: m.GetClient(), live: live, inventory: &inventory{session: session}}
	changes := make(chan event.GenericEvent)
	// A flood rewrites the errors of attachments many times a second, which is of no interest here.
	settled := builder.WithPredicates(predicate.Funcs{UpdateFunc: func(event.UpdateEvent) bool { return false }})
	err = errors.Join(
		program.PerNamespace(m, "vm", &api.VirtualMachine{}, &corev1.PersistentVolumeClaim{}).
			Watches(&api.CnsNodeVmAttachment{}, program.ToNamespace, settled).
			Watches(&clusterv1.Machine{}, program.ToNamespace, settled).
			WatchesRawSource(source.Channel(changes, program.ToNamespace)).
			Complete(o),
		program.PerNamespace(m, "pod", &corev1.Pod{}, &api.CnsNodeVmAttachment{}).
			Complete(&gatekeeper{cached: m.GetClient(), live: live}),
		m.Add(manager.RunnableFunc(func(ctx context.Context) error { o.follow(ctx, changes); return nil })))
	if err != nil {
		return err
	}
	return m.Start(ctx)
}

// follow wakes every namespace that has VMs when something changes in vCenter.
func (o *operator) follow(ctx context.Context, changes chan<- event.GenericEvent) {
	var last map[string]machine
	for poll.Pause(ctx, 200*time.Millisecond) {
		var vms api.VirtualMachineList
		now, err := o.inventory.list(ctx)
		if err != nil || maps.Equal(now, last) || o.kube.List(ctx, &vms) != nil {
			continue
		}
		last = now
		for _, vm := range vms.Items {
			select {
			case changes <- event.GenericEvent{Object: &vm}:
			case <-ctx.Done():
			}
		}
	}
}

func (o *operator) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	var vms api.VirtualMachineList
	if err := o.kube.List(ctx, &vms, client.InNamespace(req.Namespace)); err != nil {
		return reconcile.Result{}, err
	}
	// A cache lists in any order, and the first of two equal nodes gets a volume.
	slices.SortFunc(vms.Items, func(a, b api.VirtualMachine) int { return strings.Compare(a.Name, b.Name) })
	actual, err := o.inventory.list(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	var errs []error
	for i := range vms.Items {
		errs = append(errs, o.keep(ctx, &vms.Items[i], actual))
	}
	return reconcile.Result{}, errors.Join(append(errs, o.volumes(ctx, req.Namespace, vms.Items))...)
}

// keep makes vCenter agree with one VirtualMachine, and reports what it finds there.
func (o *operator) keep(ctx context.Context, vm *api.VirtualMachine, actual map[string]machine) error {
	if owner := metav1.GetControllerOf(vm); owner != nil && vm.DeletionTimestamp == nil {
		// The garbage collector takes half a minute to learn of new kinds.
		key := client.ObjectKey{Namespace: vm.Namespace, Name: owner.Name}
		if o.kube.Get(ctx, key, &clusterv1.Machine{}) != nil && apierrors.IsNotFound(o.live.Get(ctx, key, &clusterv1.Machine{})) {
			return o.kube.Delete(ctx, vm)
		}
	}
	found, exists := actual[vm.Name]
	status := api.VMStatus{BiosUUID: vm.Status.BiosUUID, ConnectionState: found.connection, PowerState: found.powerState()}
	var err error
	switch deleting := vm.DeletionTimestamp != nil; {
	case deleting && !exists:
		controllerutil.RemoveFinalizer(vm, finalizer)
		return o.kube.Update(ctx, vm)
	case deleting && found.connection != "connected":
		status.Error = "cannot delete a VM that is " + found.connection
	case deleting:
		err = o.inventory.destroy(ctx, found)
		if err == nil {
			return o.keep(ctx, vm, nil)
		}
	case status.BiosUUID == "":
		if controllerutil.AddFinalizer(vm, finalizer) {
			if err := o.kube.Update(ctx, vm); err != nil {
				return err
			}
		}
		err = o.requireImage(ctx, vm.Spec.ImageName, actual)
		if err == nil {
			found, err = o.inventory.provision(ctx, vm.Namespace, vm.Name, found)
		}
		if err == nil {
			status = api.VMStatus{BiosUUID: found.uuid, ConnectionState: found.connection, PowerState: api.PoweredOn}
		}
	case !exists:
		status.ConnectionState = "missing"
	}
	if err != nil {
		status.Error = err.Error()
	}
	if status != vm.Status {
		vm.Status = status
		err = errors.Join(err, o.kube.Update(ctx, vm))
	}
	return err
}

// requireImage fails unless the image is offered and vCenter has its template. A VM that names no image needs none.
func (o *operator) requireImage(ctx context.Context, name string, actual map[string]machine) error {
	if name == "" {
		return nil
	}
	images := api.ListOf(api.ClusterImage)
	if err := o.live.List(ctx, images); err != nil {
		return fmt.Errorf("list the images: %w", err)
	}
	for _, image := range images.Items {
		template := api.DisplayName(&image)
		_, uploaded := actual[template]
		if uploaded && (name == template || name == image.GetName()) {
			return nil
		}
	}
	// The words are those of ResolveImageName in https://github.com/vmware-tanzu/vm-operator.
	return fmt.Errorf("no VM image exists for %q in namespace or cluster scope", name)
}
