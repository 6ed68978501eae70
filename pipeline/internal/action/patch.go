package action

import (
	"context"
	"encoding/json"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// Patch changes some fields of any object, if they still have the values that the plan saw. Other fields may have changed.
// The journal has both the old and the new values, and is kept in a ConfigMap too, so do not patch a Secret's data.
type Patch struct {
	Object access.Ref `json:"object"`
	// From and To are JSON merge patches, which set those fields to their old and to their new values.
	From json.RawMessage `json:"from"`
	To   json.RawMessage `json:"to"`
}

// NewPatch makes the patch that turns before into after.
func NewPatch(ref access.Ref, before, after client.Object) (Patch, error) {
	to, err := client.MergeFrom(before).Data(after)
	if err != nil {
		return Patch{}, fmt.Errorf("making a patch for %s %s: %w", ref.Kind, ref.Name, err)
	}
	from, err := client.MergeFrom(after).Data(before)
	if err != nil {
		return Patch{}, fmt.Errorf("making a patch for %s %s: %w", ref.Kind, ref.Name, err)
	}
	return Patch{Object: ref, From: from, To: to}, nil
}

// pending returns the object with the patch applied, and the object as it is. Both are nil if the object already has the patch.
func (a Patch) pending(ctx context.Context, s *access.Systems) (c client.Client, now, patched *unstructured.Unstructured, err error) {
	c, now, err = read(ctx, s, a.Object)
	if err != nil {
		return nil, nil, nil, err
	}
	if now == nil || a.Object.UID != "" && now.GetUID() != a.Object.UID {
		return nil, nil, nil, Changed(fmt.Sprintf("%s %s has been deleted or created again", a.Object.Kind, a.Object.Name))
	}
	patched, err = merged(now, a.To)
	if err != nil || Digest(patched) == Digest(now) {
		return nil, nil, nil, err
	}
	asPlanned, err := merged(now, a.From)
	if err != nil {
		return nil, nil, nil, err
	}
	if Digest(asPlanned) != Digest(now) {
		return nil, nil, nil, Changed(fmt.Sprintf("%s %s has been edited", a.Object.Kind, a.Object.Name))
	}
	return c, now, patched, nil
}

// merged applies a merge patch to a copy of an object. It drops the empty maps that the API server would drop from metadata.
func merged(obj *unstructured.Unstructured, mergePatch []byte) (*unstructured.Unstructured, error) {
	data, err := obj.MarshalJSON()
	if err != nil {
		return nil, err
	}
	data, err = jsonpatch.MergePatch(data, mergePatch)
	if err != nil {
		return nil, fmt.Errorf("applying a patch to %s: %w", obj.GetName(), err)
	}
	result := &unstructured.Unstructured{}
	if err := result.UnmarshalJSON(data); err != nil {
		return nil, err
	}
	if len(result.GetAnnotations()) == 0 {
		result.SetAnnotations(nil)
	}
	if len(result.GetLabels()) == 0 {
		result.SetLabels(nil)
	}
	return result, nil
}

func (a Patch) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	_, now, _, err := a.pending(ctx, s)
	return now != nil, err
}

func (a Patch) Do(ctx context.Context, s *access.Systems, save Save) error {
	// A merge patch replaces a list whole, so the lock keeps it from dropping an item that somebody has just added.
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		c, now, patched, err := a.pending(ctx, s)
		if now == nil {
			return err
		}
		if err := keep(c, save, now); err != nil {
			return err
		}
		return c.Patch(ctx, patched, client.MergeFromWithOptions(now, client.MergeFromWithOptimisticLock{}))
	})
}

func (a Patch) Commands(s *access.Systems) []string {
	return []string{kubectl(s, "patch", a.Object, "--type=merge", "-p", string(a.To))}
}

// EditConfigMap replaces one entry, if it is still the one whose digest is From.
type EditConfigMap struct {
	ConfigMap Key    `json:"configMap"`
	Entry     string `json:"entry"`
	From      string `json:"from"`
	To        string `json:"to"`
}

func (a EditConfigMap) due(now *corev1.ConfigMap) (bool, error) {
	entry, exists := now.Data[a.Entry]
	if entry == a.To {
		return false, nil
	}
	if !exists || Digest(entry) != a.From {
		return false, Changed("ConfigMap " + now.Name + " has been edited")
	}
	return true, nil
}

func (a EditConfigMap) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	_, now, err := get[corev1.ConfigMap](ctx, s, a.ConfigMap)
	if err != nil {
		return false, err
	}
	return a.due(now)
}

func (a EditConfigMap) Do(ctx context.Context, s *access.Systems, save Save) error {
	c, now, err := get[corev1.ConfigMap](ctx, s, a.ConfigMap)
	if err != nil {
		return err
	}
	due, err := a.due(now)
	if !due {
		return err
	}
	if err := keep(c, save, now); err != nil {
		return err
	}
	now.Data[a.Entry] = a.To
	return c.Update(ctx, now)
}

func (a EditConfigMap) Commands(s *access.Systems) []string {
	return []string{s.Kubectl("edit", "configmap", "-n", a.ConfigMap.Namespace, a.ConfigMap.Name)}
}
