package action

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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
	to, toErr := client.MergeFrom(before).Data(after)
	from, fromErr := client.MergeFrom(after).Data(before)
	if err := errors.Join(toErr, fromErr); err != nil {
		return Patch{}, fmt.Errorf("making a patch for %s %s: %w", ref.Kind, ref.Name, err)
	}
	return Patch{Object: ref, From: from, To: to}, nil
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

func (a Patch) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	now, err := read(ctx, s, a.Object)
	if err != nil {
		return nil, err
	}
	if now == nil || a.Object.UID != "" && now.GetUID() != a.Object.UID {
		return nil, Changed(fmt.Sprintf("%s %s has been deleted or created again", a.Object.Kind, a.Object.Name))
	}
	patched, toErr := merged(now, a.To)
	asPlanned, fromErr := merged(now, a.From)
	if err := errors.Join(toErr, fromErr); err != nil || Digest(patched) == Digest(now) {
		return nil, err
	}
	if Digest(asPlanned) != Digest(now) {
		return nil, Changed(fmt.Sprintf("%s %s has been edited", a.Object.Kind, a.Object.Name))
	}
	return saving(now, func() error {
		// A merge patch replaces a list whole, so the lock keeps it from dropping an item that somebody has just added.
		err := s.Kube.Patch(ctx, patched, client.MergeFromWithOptions(now, client.MergeFromWithOptimisticLock{}))
		if apierrors.IsConflict(err) {
			return NotYet(err.Error())
		}
		return err
	}), nil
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

func (a EditConfigMap) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	now, err := get[corev1.ConfigMap](ctx, s, a.ConfigMap)
	entry, exists := now.Data[a.Entry]
	if err != nil || entry == a.To {
		return nil, err
	}
	if !exists || Digest(entry) != a.From {
		return nil, Changed("ConfigMap " + now.Name + " has been edited")
	}
	return saving(now, func() error {
		now.Data[a.Entry] = a.To
		return s.Kube.Update(ctx, now)
	}), nil
}

func (a EditConfigMap) Commands(s *access.Systems) []string {
	return []string{s.Kubectl("edit", "configmap", "-n", a.ConfigMap.Namespace, a.ConfigMap.Name)}
}
