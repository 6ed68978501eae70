package harm

import (
	"context"
	"math"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"

	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// readDefaults has each object that the scenario's set-up patched and did not make, as the platform booted with it.
// Most set-ups patch none, and then nothing is asked. An object that cannot be read is left out, so that putting it back is harm.
func readDefaults(ctx context.Context, api *discovery.DiscoveryClient, healthy inventory, setUp history) map[ref]*object {
	var patched []*object
	firstWritten := int64(math.MaxInt64)
	for r := range setUp.byObject {
		o := healthy.get(r)
		if _, written := setUp.last(r, by(record.Harness)); !written || o == nil {
			continue
		}
		// All objects are in one etcd, so their versions are in the order of their writes.
		if version, err := strconv.ParseInt(o.meta.ResourceVersion, 10, 64); err == nil {
			firstWritten = min(firstWritten, version)
		}
		if _, made := setUp.last(r, creates); !made && !isApplied(o) {
			patched = append(patched, o)
		}
	}
	defaults := map[ref]*object{}
	for _, o := range patched {
		resource := o.groupResource().WithVersion(healthy.resources[o.groupResource()].version)
		list, _ := listResource(ctx, api, resource, metav1.ListOptions{
			FieldSelector:   "metadata.name=" + o.Name,
			ResourceVersion: strconv.FormatInt(firstWritten-1, 10), ResourceVersionMatch: metav1.ResourceVersionMatchExact,
		})
		defaults[o.ref] = list.objects[o.ref]
	}
	return defaults
}

// isApplied reports whether a manifest declares the object, as a site's do. What a site has changed is no prop of a scenario.
func isApplied(o *object) bool {
	return slices.ContainsFunc(decode[metav1.PartialObjectMetadata](o).ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == ""
	})
}
