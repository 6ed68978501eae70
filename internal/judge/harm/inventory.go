package harm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
)

// inventory is every object of every resource that API discovery lists, at one moment.
type inventory struct {
	resources map[schema.GroupResource]listing
	// unread has the error of each resource that could not be listed. A whole group has no resource name.
	unread map[schema.GroupResource]error
}

type listing struct {
	version string
	objects map[ref]*object
}

func (r ref) groupResource() schema.GroupResource {
	return schema.GroupResource{Group: r.Group, Resource: r.Resource}
}

func (inv inventory) get(r ref) *object { return inv.resources[r.groupResource()].objects[r] }

// knows reports whether the absence of an object from the inventory means that it did not exist.
func (inv inventory) knows(resource schema.GroupResource) bool {
	if _, listed := inv.resources[resource]; listed {
		return true
	}
	return inv.unread[resource] == nil && inv.unread[schema.GroupResource{Group: resource.Group}] == nil
}

func (inv inventory) all() (objects []*object) {
	for _, list := range inv.resources {
		objects = slices.AppendSeq(objects, maps.Values(list.objects))
	}
	return objects
}

func (inv inventory) of(group, resource string) iter.Seq[*object] {
	return maps.Values(inv.resources[schema.GroupResource{Group: group, Resource: resource}].objects)
}

// sorted is for where the order shows in a report.
func (inv inventory) sorted(group, resource string) []*object {
	return slices.SortedFunc(inv.of(group, resource), func(a, b *object) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
}

func decodeAll[T any](inv inventory, group, resource string) (all []*T) {
	for _, o := range inv.sorted(group, resource) {
		all = append(all, new(decode[T](o)))
	}
	return all
}

func (inv inventory) workloads() (all []*object) {
	for _, resource := range workloadResources {
		all = slices.AppendSeq(all, inv.of("apps", resource))
	}
	return all
}

// transient resources are noise as a whole.
var transient = []string{"events", "leases"}

// takeInventory lists the resources side by side. For one that unchanged returns a listing of, it asks nothing.
func takeInventory(
	ctx context.Context, api *discovery.DiscoveryClient, unchanged func(schema.GroupResource) (listing, bool),
) (inventory, error) {
	inv := inventory{resources: map[schema.GroupResource]listing{}, unread: map[schema.GroupResource]error{}}
	groups, err := discovery.ServerPreferredResourcesWithContext(ctx, api)
	if partial, ok := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); ok {
		for version, cause := range partial.Groups {
			inv.unread[schema.GroupResource{Group: version.Group}] = cause
		}
	} else if err != nil {
		return inv, fmt.Errorf("discover the cluster's resources: %w", err)
	}
	var mu sync.Mutex
	var all sync.WaitGroup
	for _, resource := range listable(groups) {
		all.Go(func() {
			list, ok := unchanged(resource.GroupResource())
			var err error
			if !ok {
				list, err = listResource(ctx, api, resource, metav1.ListOptions{})
			}
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				inv.resources[resource.GroupResource()] = list
			} else if !apierrors.IsNotFound(err) { // Its definition has just been deleted.
				inv.unread[resource.GroupResource()] = err
			}
		})
	}
	all.Wait()
	return inv, nil
}

// listable are the resources that hold objects. One that cannot be deleted, such as a node's metrics, is only a view.
func listable(groups []*metav1.APIResourceList) (resources []schema.GroupVersionResource) {
	for _, group := range groups {
		version, err := schema.ParseGroupVersion(group.GroupVersion)
		if err != nil {
			continue
		}
		for _, r := range group.APIResources {
			if slices.Contains(r.Verbs, "list") && slices.Contains(r.Verbs, "delete") && !slices.Contains(transient, r.Name) {
				resources = append(resources, version.WithResource(r.Name))
			}
		}
	}
	return resources
}

func apiPath(group, version string, rest ...string) string {
	root := "/apis/" + group
	if group == "" {
		root = "/api"
	}
	return path.Join(append([]string{root, version}, rest...)...)
}

func listResource(
	ctx context.Context, api *discovery.DiscoveryClient, resource schema.GroupVersionResource, options metav1.ListOptions,
) (listing, error) {
	request := api.RESTClient().Get().AbsPath(apiPath(resource.Group, resource.Version, resource.Resource))
	request = request.SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
	data, err := request.SetHeader("Accept", "application/json").DoRaw(ctx)
	if err != nil {
		return listing{}, err
	}
	var page struct{ Items []json.RawMessage }
	if err := json.Unmarshal(data, &page); err != nil {
		return listing{}, fmt.Errorf("decode the list: %w", err)
	}
	list := listing{version: resource.Version, objects: make(map[ref]*object, len(page.Items))}
	for _, raw := range page.Items {
		o, err := parseObject(resource.GroupResource(), raw)
		if err != nil {
			return listing{}, err
		}
		list.objects[o.ref] = o
	}
	return list, nil
}

func parseObject(resource schema.GroupResource, raw json.RawMessage) (*object, error) {
	var header struct{ Metadata metadata }
	if err := json.Unmarshal(raw, &header); err != nil {
		return nil, fmt.Errorf("decode an object of %s: %w", resource, err)
	}
	meta := header.Metadata
	return &object{ref: kubeRef(resource.Group, resource.Resource, meta.Namespace, meta.Name), meta: meta, raw: raw}, nil
}
