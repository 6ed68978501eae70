package program

import (
	"context"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/relapse-harness/relapse/internal/client/kube"
)

// Manager makes a controller-runtime manager that can share a process with others, and a client that reads past its cache.
func (p *Process) Manager(options manager.Options) (m manager.Manager, live client.Client, err error) {
	options.Scheme = kube.Scheme()
	options.Logger = logr.FromSlogHandler(p.Log().Handler())
	options.Metrics = server.Options{BindAddress: "0"}
	options.Controller = config.Controller{SkipNameValidation: new(true)}
	m, err = manager.New(p.Kube, options)
	if err != nil {
		return nil, nil, fmt.Errorf("make the controller manager: %w", err)
	}
	live, err = kube.Client(p.Kube)
	return m, live, err
}

// OwnWrites makes a manager's client wait until its cache has what that client has written, so that it does nothing twice.
// Such a client has to be allowed to watch every kind that it writes.
func OwnWrites() client.Options {
	return client.Options{Cache: &client.CacheOptions{EnableReadYourWritesConsistency: new(true), Unstructured: true}}
}

// PerNamespace builds a controller that takes up a whole namespace whenever one of
// its watched objects changes. It retries within half a second, however long it has failed.
func PerNamespace(m manager.Manager, name string, watched ...client.Object) *builder.Builder {
	return newController(m, name, ToNamespace, watched)
}

// PerCluster is PerNamespace for a controller that takes up the whole cluster at once. It also does that when it starts.
func PerCluster(m manager.Manager, name string, watched ...client.Object) *builder.Builder {
	toCluster := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{{}}
	})
	atStart := source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		queue.Add(reconcile.Request{})
		return nil
	})
	return newController(m, name, toCluster, watched).WatchesRawSource(atStart)
}

func newController(m manager.Manager, name string, enqueue handler.EventHandler, watched []client.Object) *builder.Builder {
	backOff := workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](20*time.Millisecond, 500*time.Millisecond)
	b := builder.ControllerManagedBy(m).Named(name).WithOptions(controller.Options{MaxConcurrentReconciles: 2, RateLimiter: backOff})
	for _, obj := range watched {
		b = b.Watches(obj, enqueue)
	}
	return b
}

// OfKind is an empty object of a kind that has no Go type.
func OfKind(kind schema.GroupVersionKind) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(kind)
	return obj
}

// ToNamespace turns an object's event into a request for its namespace.
var ToNamespace = handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []reconcile.Request {
	return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: obj.GetNamespace()}}}
})
