// Package csi is the part of the vSphere CSI controller that reconciles CnsNodeVmAttachment, and its full sync.
package csi

import (
	"context"
	"fmt"
	"time"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/vim25/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/supervisor/api"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
	"github.com/relapse-harness/relapse/sim/internal/programs/vsphere"
)

// Image is the controller.
var Image = program.Image{Name: "vsphere-csi-controller", Tags: fixture.CSIVersions, Main: run}

func run(ctx context.Context, p *program.Process) error {
	session, err := vsphere.FromSecret(p)
	if err != nil {
		return err
	}
	session.KeepsCNSClient = p.Tag == fixture.StaleSessionCSI
	// Each replica logs in as it starts. It can outwait a vCenter that is down, but not a wrong password.
	if _, err := session.Client(ctx); fault.Is(err, &types.InvalidLogin{}) {
		return err
	}
	lock, err := resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock, p.Namespace, "vsphere-syncer",
		resourcelock.ResourceLockConfig{Identity: p.Pod}, rest.CopyConfig(p.Kube), fixture.CSILease*5/6)
	if err != nil {
		return err
	}
	// As in production, only the API client's rate limit paces a flood.
	p.Kube.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(20, 100)
	m, _, err := p.Manager(manager.Options{
		LeaderElection:                      true,
		LeaderElectionID:                    "vsphere-syncer",
		LeaderElectionResourceLockInterface: lock,
		LeaderElectionReleaseOnCancel:       true,
		LeaseDuration:                       new(fixture.CSILease),
		RenewDeadline:                       new(fixture.CSILease * 5 / 6),
		RetryPeriod:                         new(400 * time.Millisecond),
	})
	if err != nil {
		return err
	}
	longestBackOff := 5 * time.Minute
	if limit := p.Getenv(fixture.RetryVariable); limit != "" {
		longestBackOff, err = time.ParseDuration(limit)
		if err != nil {
			return fmt.Errorf("read %s: %w", fixture.RetryVariable, err)
		}
	}
	r := &reconciler{
		kube: m.GetClient(), session: session, log: p.Log(), operations: serveMetrics(ctx, p), backoff: newBackOff(longestBackOff),
	}
	if p.Getenv(fixture.FullSyncVariable) != "" {
		if err := m.Add(fullSync(p, m.GetClient(), session)); err != nil {
			return fmt.Errorf("add the full sync: %w", err)
		}
	}
	// The flaw: v3.5.0 also wakes for its own writes to status.error, so its backoff never applies.
	var filters []predicate.Predicate
	if p.Tag != fixture.FloodingCSI {
		filters = append(filters, ignoreStatus)
	}
	err = builder.ControllerManagedBy(m).
		For(&api.CnsNodeVmAttachment{}, builder.WithPredicates(filters...)).
		Watches(&api.VirtualMachine{}, handler.EnqueueRequestsFromMapFunc(r.failing), builder.WithPredicates(onlyDeletion)).
		WithOptions(controller.Options{MaxConcurrentReconciles: 10}).
		Complete(r)
	if err != nil {
		return err
	}
	return m.Start(ctx)
}

var ignoreStatus = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	return !e.ObjectNew.GetDeletionTimestamp().Equal(e.ObjectOld.GetDeletionTimestamp())
}}

var onlyDeletion = predicate.Funcs{
	CreateFunc: func(event.CreateEvent) bool { return false },
	UpdateFunc: func(event.UpdateEvent) bool { return false },
}

// failing retries what has failed when a VM goes, so that a slow repair does not then wait out a long backoff.
func (r *reconciler) failing(ctx context.Context, vm client.Object) (requests []reconcile.Request) {
	var list api.CnsNodeVmAttachmentList
	if err := r.kube.List(ctx, &list, client.InNamespace(vm.GetNamespace())); err != nil {
		r.log.Error("list attachments", "error", err)
	}
	for _, a := range list.Items {
		if a.Status.Error != "" {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&a)})
		}
	}
	return requests
}

// newBackOff doubles for each object from one second to its limit.
func newBackOff(limit time.Duration) workqueue.TypedRateLimiter[client.ObjectKey] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[client.ObjectKey](time.Second, limit)
}
