// Package kit has the steps, checks and invariants from which a scenario is built, and the way to verify one.
package kit

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// Together runs steps at the same time, and skips those that are nil.
func Together(steps ...harness.Step) harness.Step {
	return func(ctx context.Context, p *harness.Platform) error {
		group, ctx := errgroup.WithContext(ctx)
		panics := make(chan error, len(steps))
		for _, step := range steps {
			if step == nil {
				continue
			}
			group.Go(func() (err error) {
				defer func() {
					if value := recover(); value != nil {
						err = fmt.Errorf("%v", value)
						panics <- err
					}
				}()
				return step(ctx, p)
			})
		}
		err := group.Wait()
		// The harness can contain a panic only on the goroutine that it started.
		if len(panics) > 0 {
			panic(<-panics)
		}
		return err
	}
}

// InOrder runs steps one after another, and skips those that are nil.
func InOrder(steps ...harness.Step) harness.Step {
	return func(ctx context.Context, p *harness.Platform) error {
		for _, step := range steps {
			if step == nil {
				continue
			}
			if err := step(ctx, p); err != nil {
				return err
			}
		}
		return nil
	}
}

// Eventually tries a step until it passes.
func Eventually(step harness.Step) harness.Step {
	return func(ctx context.Context, p *harness.Platform) error {
		return poll.Until(ctx, func(ctx context.Context) error { return step(ctx, p) })
	}
}

// Observed is the step that waits for an incident's signature.
func Observed(signature func(context.Context, *harness.Platform) (string, error)) harness.Step {
	return Eventually(func(ctx context.Context, p *harness.Platform) error {
		_, err := signature(ctx, p)
		return err
	})
}

// Apply is the step that applies YAML documents.
func Apply(documents string) harness.Step {
	return func(ctx context.Context, p *harness.Platform) error { return p.Apply(ctx, documents) }
}

// Inject is the step that causes one of the platform's named faults.
func Inject(fault string, arguments harness.Arguments) harness.Step {
	return func(ctx context.Context, p *harness.Platform) error {
		_, err := p.Inject(ctx, fault, arguments)
		return err
	}
}

// Holds is the step that reads one object, and gives it to a check.
func Holds[T any, P kube.Pointer[T]](key client.ObjectKey, check func(P) error) harness.Step {
	return func(ctx context.Context, p *harness.Platform) error {
		obj := P(new(T))
		if err := p.Kube.Get(ctx, key, obj); err != nil {
			return err
		}
		return check(obj)
	}
}

// Await is the step that waits until one object passes a check.
func Await[T any, P kube.Pointer[T]](key client.ObjectKey, check func(P) error) harness.Step {
	return func(ctx context.Context, p *harness.Platform) error {
		obj := P(new(T))
		obj.SetNamespace(key.Namespace)
		obj.SetName(key.Name)
		return kube.AwaitObject(ctx, p.Kube, obj, func(missing error) error {
			if missing != nil {
				return missing
			}
			return check(obj)
		})
	}
}

// RolledOut is the step that waits for a Deployment.
func RolledOut(namespace, name string) harness.Step {
	return Await(client.ObjectKey{Namespace: namespace, Name: name}, kube.RolledOut)
}

// Serves is the step that waits until a Service has a ready endpoint, which can be a second after its pods are ready.
func Serves(namespace, service string) harness.Step {
	isReady := func(endpoint discoveryv1.Endpoint) bool { return ptr.Deref(endpoint.Conditions.Ready, true) }
	return func(ctx context.Context, p *harness.Platform) error {
		var owned discoveryv1.EndpointSliceList
		return kube.AwaitList(ctx, p.Kube, &owned, func() error {
			for _, slice := range owned.Items {
				if slices.ContainsFunc(slice.Endpoints, isReady) {
					return nil
				}
			}
			return fmt.Errorf("the Service %s/%s has no ready endpoint", namespace, service)
		}, client.InNamespace(namespace), client.MatchingLabels{discoveryv1.LabelServiceName: service})
	}
}

// ReadyPods is a gauge of how many of a Deployment's pods are available.
func ReadyPods(key client.ObjectKey) func(context.Context, *harness.Platform) (float64, error) {
	return func(ctx context.Context, p *harness.Platform) (float64, error) {
		d, err := kube.MirroredObject[appsv1.Deployment](ctx, p.Mirror, key)
		if d == nil {
			return 0, err
		}
		return float64(d.Status.AvailableReplicas), nil
	}
}

// Patch is the step that sends a strategic merge patch for the object that obj names.
func Patch(obj client.Object, patch string) harness.Step {
	return func(ctx context.Context, p *harness.Platform) error {
		return p.Kube.Patch(ctx, obj, client.RawPatch(types.StrategicMergePatchType, []byte(patch)))
	}
}

// Deployment is an object that only names one.
func Deployment(namespace, name string) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
}

// Showing returns what a component said if it has all the fragments, and otherwise says what is missing.
func Showing(said string, fragments ...string) (string, error) {
	for _, fragment := range fragments {
		if !strings.Contains(said, fragment) {
			return "", fmt.Errorf("the answer was %q, which does not have %q", said, fragment)
		}
	}
	return said, nil
}

// Finding is the Expected of an incident that has one cause.
func Finding(cause format.Cause, subject *string, escalate bool) func() []format.Finding {
	return func() []format.Finding {
		return []format.Finding{{Cause: cause, Subject: *subject, Escalate: escalate}}
	}
}

// Certificate is a webhook's serving pair and the authority to trust it by.
type Certificate struct{ CA, Cert, Key []byte }

// NewCertificate is good for every Service of a namespace.
func NewCertificate(namespace string) Certificate {
	ca := pki.NewCA("webhook-ca")
	pair := ca.Issue(pki.Subject{Name: "webhook", Hosts: []string{"*." + namespace + ".svc"}})
	return Certificate{ca.Cert, pair.Cert, pair.Key}
}
