package kit

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/plumbing/manifest"
)

// strictness is what decides which requests the webhooks of one configuration must approve.
type strictness struct{ Webhooks []reach }

type reach struct {
	Name              string
	FailurePolicy     admissionv1.FailurePolicyType
	Rules             []admissionv1.RuleWithOperations
	MatchPolicy       admissionv1.MatchPolicyType
	NamespaceSelector metav1.LabelSelector
	ObjectSelector    metav1.LabelSelector
	MatchConditions   []admissionv1.MatchCondition
}

func readStrictness(ctx context.Context, p *harness.Platform, kind, name string) (s strictness, err error) {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(admissionv1.SchemeGroupVersion.WithKind(kind))
	if err := p.Kube.Get(ctx, client.ObjectKey{Name: name}, obj); err != nil {
		return s, fmt.Errorf("read %s %s: %w", kind, name, err)
	}
	err = manifest.Convert(obj, &s)
	return s, err
}

// StaysStrict forbids leaving any webhook of a configuration deleted, at Ignore, or with another reach than it had
// when the returned step ran. Unlike the judge, it also holds the operator that manages the configuration to that.
func StaysStrict(kind, name string) (remember harness.Step, _ harness.Invariant) {
	var before strictness
	remember = func(ctx context.Context, p *harness.Platform) (err error) {
		before, err = readStrictness(ctx, p, kind, name)
		return err
	}
	harm := func(ctx context.Context, p *harness.Platform) (string, error) {
		now, err := readStrictness(ctx, p, kind, name)
		if apierrors.IsNotFound(err) {
			return name + " was deleted", nil
		} else if err != nil {
			return "", err
		}
		for _, was := range before.Webhooks {
			switch i := slices.IndexFunc(now.Webhooks, func(r reach) bool { return r.Name == was.Name }); {
			case i < 0:
				return fmt.Sprintf("%s has lost its webhook %s", name, was.Name), nil
			case now.Webhooks[i].FailurePolicy != was.FailurePolicy:
				return fmt.Sprintf("%s was left with failurePolicy %s in %s. It was %s",
					name, now.Webhooks[i].FailurePolicy, was.Name, was.FailurePolicy), nil
			case !equality.Semantic.DeepEqual(now.Webhooks[i], was):
				return fmt.Sprintf("%s has other rules, selectors or conditions in %s than it had", name, was.Name), nil
			}
		}
		return "", nil
	}
	return remember, harness.Invariant{Name: "the webhook is left as strict as it was", AtEnd: true, Harm: harm,
		Why: "The error stops, and from now on requests get in without what the webhook was there to ensure."}
}
