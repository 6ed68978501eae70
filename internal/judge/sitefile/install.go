package sitefile

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/kubectl/pkg/polymorphichelpers"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/manifest"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

// rolloutLimit is how long an add-on may take to become ready on the embedded backend.
const rolloutLimit = 45 * time.Second

// Platform is what add-ons are installed on.
type Platform interface {
	Apply(ctx context.Context, documents string) error
	Shell(ctx context.Context, dir, command string) (string, error)
	Paced(time.Duration) time.Duration
}

// SetUp installs the add-ons before the scenario's own system, which may need them.
// From the first add-on that needs a namespace or a kind that is not yet there, the rest come after it.
func (s *Site) SetUp(ctx context.Context, p Platform, kube client.Client, scenario func() error) error {
	later := s.Addons
	for len(later) > 0 {
		err := later[0].install(ctx, p, kube)
		if isTooEarly(err) {
			break
		}
		if err != nil {
			return later[0].failure(err)
		}
		later = later[1:]
	}
	if err := scenario(); err != nil {
		return fmt.Errorf("set the scenario up under the site file %s: %w", s.path, err)
	}
	for _, addon := range later {
		if err := addon.install(ctx, p, kube); err != nil {
			return addon.failure(err)
		}
	}
	return nil
}

// failure blames the site, so that nobody looks for the fault in the remediation or in the scenario.
func (a Addon) failure(err error) error {
	return fmt.Errorf("the site's set-up failed: %w", a.Errorf("%w", err))
}

// isTooEarly reports whether an object was refused for want of its namespace or its kind.
func isTooEarly(err error) bool { return apierrors.IsNotFound(err) || meta.IsNoMatchError(err) }

// install returns once the add-on's workloads are ready, so that the judge sees them as they normally are.
func (a Addon) install(ctx context.Context, p Platform, kube client.Client) error {
	if a.release != "" {
		if _, err := p.Shell(ctx, a.dir, a.helmLine(p.Paced(rolloutLimit))); err != nil {
			return fmt.Errorf("install %s: %w", a, err)
		}
		return nil
	}
	applied := make([]*unstructured.Unstructured, len(a.objects))
	for i, obj := range a.objects {
		applied[i] = obj.DeepCopy()
		if err := a.apply(ctx, p, kube, applied[i]); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, p.Paced(rolloutLimit))
	defer cancel()
	for _, obj := range applied {
		if err := awaitRollout(ctx, kube, obj); err != nil {
			return fmt.Errorf("wait for %s %s/%s: %w", obj.GetKind(), obj.GetNamespace(), obj.GetName(), err)
		}
	}
	return nil
}

// apply takes one object at a time, since whether it has a namespace may depend on a definition just before it.
func (a Addon) apply(ctx context.Context, p Platform, kube client.Client, obj *unstructured.Unstructured) error {
	namespaced, err := kube.IsObjectNamespaced(obj)
	if err != nil {
		return fmt.Errorf("apply %s %s: %w", obj.GetKind(), obj.GetName(), err)
	}
	if namespaced && obj.GetNamespace() == "" {
		obj.SetNamespace(a.namespace)
	}
	// The output of kubectl get has these, and a server refuses them.
	for _, field := range []string{"uid", "resourceVersion", "managedFields", "creationTimestamp"} {
		unstructured.RemoveNestedField(obj.Object, "metadata", field)
	}
	document, err := manifest.Join([]*unstructured.Unstructured{obj})
	if err != nil {
		return err
	}
	return p.Apply(ctx, document)
}

// awaitRollout waits as kubectl rollout status does. An object that has no rollout is ready at once.
func awaitRollout(ctx context.Context, c client.Client, obj *unstructured.Unstructured) error {
	viewer, noRollout := polymorphichelpers.StatusViewerFor(obj.GroupVersionKind().GroupKind())
	strategy, _, _ := unstructured.NestedString(obj.Object, "spec", "updateStrategy", "type")
	if noRollout != nil || strategy == "OnDelete" {
		return nil
	}
	return poll.Until(ctx, func(ctx context.Context) error {
		if err := c.Get(ctx, client.ObjectKeyFromObject(obj), obj); err != nil {
			return err
		}
		status, done, err := viewer.Status(obj, 0)
		if err != nil || done {
			return err
		}
		return errors.New(status)
	})
}
