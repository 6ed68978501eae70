package kube

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Mirror answers repeated reads of a kind from one watch, so it can be a moment behind the server.
// An informer goes on answering while it cannot reach the server. A mirror whose watch has ended lists again, or fails.
type Mirror struct {
	client client.WithWatch
	// kinds has a *mirroredKind for each reflect.Type that has been read.
	kinds sync.Map
}

// NewMirror sends no request yet. Its watches last until the server ends them.
func NewMirror(c client.WithWatch) *Mirror { return &Mirror{client: c} }

type mirroredKind struct {
	mu sync.Mutex
	// objects is nil unless a watch keeps it current.
	objects map[client.ObjectKey]client.Object
}

// Pointer is the pointer to a type of Kubernetes object.
type Pointer[T any] interface {
	*T
	client.Object
}

// Mirrored returns every object of a type, in the order of a list. The caller must not change them.
func Mirrored[T any, P Pointer[T]](ctx context.Context, m *Mirror) (all []P, err error) {
	entry, _ := m.kinds.LoadOrStore(reflect.TypeFor[T](), &mirroredKind{})
	kind := entry.(*mirroredKind)
	objects, current := kind.snapshot()
	if !current {
		objects, err = kind.follow(ctx, m.client, P(new(T)))
		if err != nil {
			return nil, fmt.Errorf("follow every %s: %w", reflect.TypeFor[T]().Name(), err)
		}
	}
	for _, object := range objects {
		all = append(all, object.(P))
	}
	slices.SortFunc(all, func(a, b P) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return all, nil
}

// MirroredObject is Mirrored for one object. It is nil if there is none.
func MirroredObject[T any, P Pointer[T]](ctx context.Context, m *Mirror, key client.ObjectKey) (P, error) {
	all, err := Mirrored[T, P](ctx, m)
	for _, object := range all {
		if client.ObjectKeyFromObject(object) == key {
			return object, nil
		}
	}
	return nil, err
}

func (k *mirroredKind) snapshot() (objects []client.Object, current bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Collect(maps.Values(k.objects)), k.objects != nil
}

// follow lists the kind and starts its watch. It holds no lock while it waits, so one reader's patience is not another's.
func (k *mirroredKind) follow(ctx context.Context, c client.WithWatch, example client.Object) ([]client.Object, error) {
	list, err := listOf(c, example)
	if err != nil {
		return nil, err
	}
	if err := c.List(ctx, list); err != nil {
		return nil, err
	}
	objects := map[client.ObjectKey]client.Object{}
	err = meta.EachListItem(list, func(item runtime.Object) error {
		object := item.(client.Object)
		objects[client.ObjectKeyFromObject(object)] = object
		return nil
	})
	if err != nil {
		return nil, err
	}
	listed := slices.Collect(maps.Values(objects))

	// The reader's context limits only the opening of the watch.
	watching, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, stop)()
	w, err := c.Watch(watching, list, after(list.GetResourceVersion()))
	if err != nil {
		return nil, err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.objects != nil {
		w.Stop() // Another reader was first.
		return listed, nil
	}
	k.objects = objects
	go k.apply(w)
	return listed, nil
}

func (k *mirroredKind) apply(w watch.Interface) {
	defer w.Stop()
	for open := true; open; {
		event := <-w.ResultChan()
		k.mu.Lock()
		switch object, _ := event.Object.(client.Object); event.Type {
		case watch.Added, watch.Modified:
			k.objects[client.ObjectKeyFromObject(object)] = object
		case watch.Deleted:
			delete(k.objects, client.ObjectKeyFromObject(object))
		default:
			k.objects, open = nil, false
		}
		k.mu.Unlock()
	}
}

// after makes a watch begin with the first change after a resource version. With none, it begins with the present objects.
func after(version string) client.ListOption {
	return &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: version}}
}
