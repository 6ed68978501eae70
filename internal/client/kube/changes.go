package kube

import (
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// OnChange passes on each state of an informer's objects, in order. The last state of an object comes with gone.
func OnChange[T client.Object](set func(object T, gone bool)) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerFuncs{
		AddFunc: func(obj any) { set(obj.(T), false) },
		UpdateFunc: func(old, obj any) {
			// After a lost watch, an object that was replaced under the same name arrives as an update.
			if old.(T).GetUID() != obj.(T).GetUID() {
				set(old.(T), true)
			}
			set(obj.(T), false)
		},
		DeleteFunc: func(obj any) {
			if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
				obj = tombstone.Obj
			}
			if object, ok := obj.(T); ok {
				set(object, true)
			}
		},
	}
}
