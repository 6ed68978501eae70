package access

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Snapshot is Cluster for a rule's first reading. It lists a custom resource once in each look, however many rules ask for it.
// A rule that waits for a change has to use Cluster.
var Snapshot = Shared(func(_ context.Context, v *View) (client.Client, error) {
	c, err := v.Cluster()
	if err != nil {
		return nil, err
	}
	return &snapshot{Client: c}, nil
})

type snapshot struct {
	client.Client
	// pages has, for each pageKey, the function that reads that page once.
	pages sync.Map
}

type pageKey struct{ kind, namespace, options string }

// List shares the items of a page between its callers, who must not change them.
func (s *snapshot) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	into, custom := list.(*unstructured.UnstructuredList)
	if !custom {
		return s.Client.List(ctx, list, options...)
	}
	asked := (&client.ListOptions{}).ApplyOptions(options)
	key := pageKey{into.GroupVersionKind().String(), asked.Namespace, asked.AsListOptions().String()}
	read, _ := s.pages.LoadOrStore(key, sync.OnceValues(func() (*unstructured.UnstructuredList, error) {
		page := into.DeepCopy()
		err := s.Client.List(ctx, page, options...)
		for _, item := range page.Items {
			item.SetManagedFields(nil)
		}
		return page, err
	}))
	page, err := read.(func() (*unstructured.UnstructuredList, error))()
	if err != nil {
		return err
	}
	*into = *page
	return nil
}
