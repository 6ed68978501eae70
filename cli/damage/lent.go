package damage

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// takeFixBack undoes the runbook, if that has changed one of the fault's objects. The fault is then there again.
// Any other runbook may have had a lasting effect, as a second replica has on a drain, so its verdict is not known.
func takeFixBack(ctx context.Context, s *scene) ([]act, error) {
	faulty, repairs := s.healthy.changes(s.broken), s.broken.changes(s.treated)
	i := slices.IndexFunc(repairs, func(k key) bool { return slices.Contains(faulty, k) })
	if i < 0 {
		return nil, nil
	}
	lent := act{description: "undoing the runbook, which left " + repairs[i].String() + " as the fault had"}
	for _, k := range repairs {
		if s.putBack(ctx, manifest(s.broken.get(k)), manifest(s.treated.get(k))) != nil {
			lent.refused = true
			break
		}
	}
	return []act{lent}, nil
}

func (s *scene) putBack(ctx context.Context, was, now *unstructured.Unstructured) error {
	switch {
	case was == nil:
		return client.IgnoreNotFound(s.kube.Delete(ctx, now))
	case was.GetDeletionTimestamp() != nil:
		return errors.New("an object cannot be put back in the middle of its deletion")
	case now == nil:
		return s.kube.Create(ctx, was.DeepCopy())
	}
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		latest := now.DeepCopy()
		if err := s.kube.Get(ctx, client.ObjectKeyFromObject(latest), latest); err != nil {
			return err
		}
		update := was.DeepCopy()
		update.SetResourceVersion(latest.GetResourceVersion())
		update.SetOwnerReferences(latest.GetOwnerReferences())
		return s.kube.Update(ctx, update)
	})
}
