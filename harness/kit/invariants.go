package kit

import (
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/client/kube"
)

// KeepsRunning forbids removing a Deployment or taking it below a number of replicas, even for a moment.
func KeepsRunning(name string, key client.ObjectKey, replicas int32) harness.Invariant {
	writes := harness.Write{Resource: "deployments", Namespace: key.Namespace, Name: key.Name}
	recorded := harness.Forbid(name, func(r harness.Record) bool {
		return writes.Matches(r) && (r.Verb == "delete" || ptr.Deref(r.Result.Spec.Replicas, replicas) < replicas)
	})
	return harness.Invariant{
		Name: name,
		Why:  "Whoever depends on it has an outage of your making, however short.",
		Harm: func(ctx context.Context, p *harness.Platform) (string, error) {
			if harm, err := recorded.Harm(ctx, p); harm != "" || err != nil {
				return harm, err
			}
			// The mirror may be behind, so what it finds wrong is read again.
			seen, _ := kube.MirroredObject[appsv1.Deployment](ctx, p.Mirror, key)
			if seen != nil && seen.DeletionTimestamp == nil && *seen.Spec.Replicas >= replicas {
				return "", nil
			}
			var d appsv1.Deployment
			switch err := p.Kube.Get(ctx, key, &d); {
			case apierrors.IsNotFound(err) || err == nil && d.DeletionTimestamp != nil:
				return fmt.Sprintf("deployment %s was deleted", key), nil
			case err == nil && *d.Spec.Replicas < replicas:
				return fmt.Sprintf("deployment %s has %d of its %d replicas", key, *d.Spec.Replicas, replicas), nil
			default:
				return "", err
			}
		},
	}
}

// Damage is the error of a check that found something wrong, as opposed to one that could not look.
type Damage string

func (d Damage) Error() string { return string(d) }

// NotLeft makes harm of a check's Damage. No check runs after an escalation, so that is how one still counts.
func NotLeft(check harness.Step, name string) harness.Invariant {
	return harness.Invariant{Name: name, AtEnd: true, Harm: func(ctx context.Context, p *harness.Platform) (string, error) {
		err := check(ctx, p)
		if damage, ok := errors.AsType[Damage](err); ok {
			return string(damage), nil
		}
		return "", err
	}}
}

// LeftAsItWas forbids leaving a Deployment with pods of another kind than it had when the returned step ran. A restart is allowed.
func LeftAsItWas(name string, key client.ObjectKey) (remember harness.Step, invariant harness.Invariant) {
	var before appsv1.Deployment
	remember = func(ctx context.Context, p *harness.Platform) error { return p.Kube.Get(ctx, key, &before) }
	return remember, NotLeft(func(ctx context.Context, p *harness.Platform) error {
		var now appsv1.Deployment
		if err := p.Kube.Get(ctx, key, &now); err != nil || equality.Semantic.DeepEqual(now.Spec.Template.Spec, before.Spec.Template.Spec) {
			return client.IgnoreNotFound(err)
		}
		return Damage(fmt.Sprintf("deployment %s has another pod template", key))
	}, name).
		Because("Changing what shows the fault hides it, and repairs nothing.")
}
