package damage

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
)

// snapshot has the objects that no controller owns, for each resource that could be listed.
type snapshot map[schema.GroupResource]map[string]*unstructured.Unstructured

// key is an object's place in a snapshot. Its name is NAMESPACE/NAME if it has a namespace.
type key struct {
	resource schema.GroupResource
	name     string
}

// String is as a report names the object.
func (k key) String() string { return k.resource.Resource + " " + k.name }

func compareKeys(a, b key) int {
	return cmp.Or(cmp.Compare(a.resource.String(), b.resource.String()), cmp.Compare(a.name, b.name))
}

// fleeting resources come, go and change by themselves, although no controller owns them.
var fleeting = []string{"events", "leases", "pods", "endpoints", "ipaddresses", "certificatesigningrequests"}

// read leaves out what the incident keeps it from reading in time.
func (s *scene) read(ctx context.Context) snapshot {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	groups, _ := discovery.ServerPreferredResourcesWithContext(ctx, s.discovery)
	all := snapshot{}
	var mu sync.Mutex
	var lists sync.WaitGroup
	for _, group := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "patch"}}, groups) {
		for _, resource := range group.APIResources {
			kind := schema.FromAPIVersionAndKind(group.GroupVersion, resource.Kind+"List")
			lists.Go(func() {
				var list unstructured.UnstructuredList
				list.SetGroupVersionKind(kind)
				if slices.Contains(fleeting, resource.Name) || s.kube.List(ctx, &list) != nil {
					return
				}
				mu.Lock()
				defer mu.Unlock()
				all[schema.GroupResource{Group: kind.Group, Resource: resource.Name}] = unowned(list.Items)
			})
		}
	}
	lists.Wait()
	return all
}

func unowned(objects []unstructured.Unstructured) map[string]*unstructured.Unstructured {
	byName := map[string]*unstructured.Unstructured{}
	for _, obj := range objects {
		if metav1.GetControllerOf(&obj) == nil {
			byName[path.Join(obj.GetNamespace(), obj.GetName())] = &obj
		}
	}
	return byName
}

func (s snapshot) get(k key) *unstructured.Unstructured { return s[k.resource][k.name] }

func (s snapshot) keys() (keys []key) {
	for resource, objects := range s {
		for name := range objects {
			keys = append(keys, key{resource, name})
		}
	}
	slices.SortFunc(keys, compareKeys)
	return keys
}

// changes lists what was created, changed or deleted by the time of a later snapshot.
func (s snapshot) changes(later snapshot) []key {
	keys := slices.Concat(s.keys(), later.keys())
	slices.SortFunc(keys, compareKeys)
	return slices.DeleteFunc(slices.Compact(keys), func(k key) bool {
		unread := s[k.resource] == nil || later[k.resource] == nil
		return unread || equality.Semantic.DeepEqual(manifest(s.get(k)), manifest(later.get(k)))
	})
}

// manifest is an object as its owner would write it, without all that the server adds. It is nil for no object.
func manifest(obj *unstructured.Unstructured) *unstructured.Unstructured {
	if obj == nil {
		return nil
	}
	written := &unstructured.Unstructured{Object: maps.Clone(obj.Object)}
	delete(written.Object, "status")
	delete(written.Object, "metadata")
	written.SetNamespace(obj.GetNamespace())
	written.SetName(obj.GetName())
	written.SetLabels(obj.GetLabels())
	written.SetAnnotations(obj.GetAnnotations())
	written.SetFinalizers(obj.GetFinalizers())
	written.SetDeletionTimestamp(obj.GetDeletionTimestamp())
	return written
}
