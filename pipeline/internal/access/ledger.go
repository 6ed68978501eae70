package access

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Record is what an object's metadata says of its history. It has no annotation, since one may repeat a Secret's values.
type Record struct {
	Ref
	Created, Deleted time.Time
	Generation       int64
	GenerateName     string
	Finalizers       []string
	// Owner is its controller, or else its first owner. It has the object's own namespace, even if it is cluster-scoped.
	Owner Object
	// Writes are its managedFields, apart from those of the status.
	Writes []metav1.ManagedFieldsEntry
}

// LastWrite is the time of the latest write that has one. A write through the scale subresource has none.
func (r Record) LastWrite() time.Time {
	last := r.Created
	for _, write := range r.Writes {
		if write.Time != nil && write.Time.After(last) {
			last = write.Time.Time
		}
	}
	return last
}

// RecordOf must be called before an object's managedFields are dropped.
func RecordOf(kind schema.GroupVersionKind, object metav1.Object) Record {
	r := Record{
		Ref:     Ref{kind.GroupVersion().String(), kind.Kind, object.GetNamespace(), object.GetName(), object.GetUID()},
		Created: object.GetCreationTimestamp().Time, Generation: object.GetGeneration(),
		GenerateName: object.GetGenerateName(), Finalizers: object.GetFinalizers(),
	}
	if deleted := object.GetDeletionTimestamp(); deleted != nil {
		r.Deleted = deleted.Time
	}
	for i, owner := range object.GetOwnerReferences() {
		if i == 0 || owner.Controller != nil && *owner.Controller {
			r.Owner = Object{owner.Kind, r.Namespace, owner.Name}
		}
	}
	for _, write := range object.GetManagedFields() {
		if write.Subresource != "status" {
			r.Writes = append(r.Writes, write)
		}
	}
	return r
}

// ledger has a Record of each object that a look has listed.
type ledger struct {
	mu      sync.RWMutex
	records map[Object]Record
}

// Note adds an object to the ledger, unless it is of a kind that is many, and that only controllers write.
func (l *ledger) Note(kind schema.GroupVersionKind, object metav1.Object) {
	if kind.Kind == "Pod" || kind.Kind == "EndpointSlice" || kind.Kind == "Lease" {
		return
	}
	r := RecordOf(kind, object)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.records[r.Object()] = r
}

// Record finds an object among those that have been listed so far.
func (l *ledger) Record(object Object) (Record, bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	r, found := l.records[object]
	return r, found
}

// Records has the objects that have been listed so far, in the order of their names.
func (l *ledger) Records(keep func(Record) bool) (kept []Record) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, r := range l.records {
		if keep(r) {
			kept = append(kept, r)
		}
	}
	slices.SortFunc(kept, func(a, b Record) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return kept
}

// MostNoted limits a list that no rule depends on.
const MostNoted AtMost = 3000

type notedKind struct {
	schema.GroupKind
	namespace string
}

// NoteAll adds a kind to the ledger, if the caller may list it. It asks only for metadata. An empty namespace stands for all.
func (v *View) NoteAll(kind schema.GroupKind, namespace string) error {
	_, err := once(v, notedKind{kind, namespace}, func(ctx context.Context) (none struct{}, _ error) {
		if err := v.Reachable(); err != nil {
			return none, err
		}
		mapping, err := v.Kube.RESTMapper().RESTMapping(kind)
		if meta.IsNoMatchError(err) || err == nil && !v.MayList(mapping.Resource.GroupResource()) {
			return none, nil
		} else if err != nil {
			return none, err
		}
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(mapping.GroupVersionKind.GroupVersion().WithKind(kind.Kind + "List"))
		note := func(object *metav1.PartialObjectMetadata) { v.Note(mapping.GroupVersionKind, object) }
		if err := Each(ctx, v.Kube, list, note, MostNoted, client.InNamespace(namespace)); err != nil {
			return none, fmt.Errorf("listing %s: %w", mapping.Resource.GroupResource(), err)
		}
		return none, nil
	})
	return err
}

// MayList is May for lists in every namespace. An administrator is asked about only once.
func (v *View) MayList(resource schema.GroupResource) bool {
	may := func(resource schema.GroupResource) bool {
		allowed, _ := once(v, resource, func(ctx context.Context) (bool, error) { return v.May(ctx, "list", resource, ""), nil })
		return allowed
	}
	return v.Capture != nil || may(schema.GroupResource{Group: "*", Resource: "*"}) || may(resource)
}
