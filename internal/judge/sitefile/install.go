package sitefile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/kubectl/pkg/polymorphichelpers"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/judge/clock"
	"github.com/relapse-harness/relapse/internal/plumbing/manifest"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// rolloutLimit is how long an add-on may take to become ready on the embedded backend.
const rolloutLimit = 45 * time.Second

// Platform is what add-ons are installed on.
type Platform interface {
	Apply(ctx context.Context, documents string) error
	Shell(ctx context.Context, dir, command string) (string, error)
	Paced(time.Duration) time.Duration
	// Budget is context.WithTimeout, for work that takes longer on a busy machine.
	Budget(context.Context, time.Duration) (context.Context, context.CancelFunc)
	// The rest are wire's operations. CloseSite is also told of the site's guards so far.
	OpenSite(context.Context, wire.Adoption) error
	CheckSite(context.Context, wire.Completeness) ([]wire.Silence, error)
	CloseSite(context.Context, wire.Completeness, Guards) error
	ListLimits(ctx context.Context, sentences []string) error
}

// setUp is one run's laying of a site.
type setUp struct {
	Platform
	*Site
	kube client.Client
	// laid is true once the site has put anything in the cluster.
	laid   bool
	guards Guards
	// converted has the kinds that a webhook converts.
	converted []schema.GroupKind
}

// SetUp installs the add-ons before the scenario's own system, which may need them.
// From the first add-on that needs a namespace or a kind that is not yet there, the rest come after it.
// It returns once all of the site's webhooks and APIServices answer.
func (s *Site) SetUp(ctx context.Context, p Platform, kube client.Client, scenario func(context.Context) error) error {
	u := &setUp{Platform: p, Site: s, kube: kube}
	later := s.Addons
	if len(later) > 0 || s.Replica != nil {
		err := u.lay(ctx, wire.Adoption{}, wire.ScenarioFollows, func() (err error) {
			later, err = u.installAll(ctx, later)
			if isTooEarly(err) {
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	if err := u.buildScenario(ctx, scenario); err != nil || !u.laid {
		return err
	}
	if err := u.layCapture(ctx); err != nil {
		return err
	}
	return u.lay(ctx, wire.Adoption{}, wire.Complete, func() error {
		_, err := u.installAll(ctx, later)
		return err
	})
}

// lay takes all that put creates as the site's, and at its first call all that is in the cluster. However the objects came there, they
// get their stand-ins. Its error blames the site, so that nobody looks for the fault in the remediation or in the scenario.
func (u *setUp) lay(ctx context.Context, how wire.Adoption, completeness wire.Completeness, put func() error) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("the site's set-up failed: %w", err)
		}
	}()
	var others Guards
	if u.laid {
		others, err = listGuards(ctx, u.kube)
		if err != nil {
			return err
		}
	}
	u.laid = true
	if err := u.OpenSite(ctx, how); err != nil {
		return err
	}
	if err := put(); err != nil {
		return err
	}
	if err := u.awaitAnswers(ctx, completeness); err != nil {
		return fmt.Errorf("%s: %w", u.path, err)
	}
	all, err := listGuards(ctx, u.kube)
	if err != nil {
		return err
	}
	u.guards = append(u.guards, slices.DeleteFunc(all, func(g Guard) bool { return slices.Contains(others, g) })...)
	return u.CloseSite(ctx, completeness, u.guards)
}

// installAll returns the add-ons from the first that has failed.
func (u *setUp) installAll(ctx context.Context, addons []Addon) ([]Addon, error) {
	for i, addon := range addons {
		err := u.install(ctx, addon)
		if err == nil {
			err = u.awaitAnswers(ctx, wire.MoreSteps)
		}
		if err != nil {
			return addons[i:], addon.Errorf("%w", err)
		}
	}
	return nil, nil
}

// buildScenario ends the scenario's set-up early if that waits only for what one of the site's guards refuses.
func (u *setUp) buildScenario(ctx context.Context, scenario func(context.Context) error) (err error) {
	if len(u.guards) == 0 {
		err = scenario(ctx)
	} else {
		since := createdSince(time.Now())
		err = u.watch(ctx, scenario, func(ctx context.Context) []obstacle {
			found := u.obstacles(ctx, since)
			if !slices.ContainsFunc(found, func(o obstacle) bool { return u.guards.Behind(o.namespace, o.why) != "" }) {
				return nil
			}
			return found
		})
	}
	if err == nil {
		return nil
	}
	if guard := u.guards.behindError(err); guard != "" {
		return fmt.Errorf("%s of the site file %s blocks the scenario: %w", guard, u.path, err)
	}
	return fmt.Errorf("set the scenario up under the site file %s: %w", u.path, err)
}

// isTooEarly reports whether an object was refused for want of its namespace or its kind.
func isTooEarly(err error) bool { return apierrors.IsNotFound(err) || meta.IsNoMatchError(err) }

// install returns once the add-on's workloads are ready, so that the judge sees them as they normally are.
func (u *setUp) install(ctx context.Context, a Addon) error {
	ctx, end := poll.Begin(ctx, a.Errorf("install %s", a).Error())
	defer end()
	ctx, cancel := u.Budget(ctx, u.Paced(rolloutLimit))
	defer cancel()
	since := createdSince(time.Now())
	look := func(ctx context.Context) []obstacle { return u.obstacles(ctx, since) }
	if a.release == "" {
		return u.watch(ctx, func(ctx context.Context) error { return u.applyAll(ctx, a) }, look)
	}
	err := u.watch(ctx, func(ctx context.Context) error {
		_, err := u.Shell(ctx, a.dir, a.helmLine(clock.MaxStretch*u.Paced(rolloutLimit)))
		return err
	}, look)
	if err != nil {
		return fmt.Errorf("install %s: %w", a, err)
	}
	return nil
}

// applyAll orders a step's objects so that the API server calls nobody who is not up yet, since doctor would see those failures.
// Workloads follow the rest, so that a Secret which comes after its pods in the file is not taken for one that is missing.
func (u *setUp) applyAll(ctx context.Context, a Addon) error {
	var others, workloads, converted, webhooks []*unstructured.Unstructured
	for _, original := range a.objects {
		obj, kind := original.DeepCopy(), original.GroupVersionKind().GroupKind()
		u.noteConversion(obj)
		switch {
		case hasPods(obj):
			workloads = append(workloads, obj)
		case slices.Contains(u.converted, kind):
			converted = append(converted, obj)
		case kind.Group == admissionv1.GroupName && strings.HasSuffix(kind.Kind, "WebhookConfiguration"):
			suspend(obj)
			webhooks = append(webhooks, obj)
		default:
			others = append(others, obj)
		}
	}
	if err := u.applyEach(ctx, a, slices.Concat(others, workloads)); err != nil {
		return err
	}
	for _, obj := range workloads {
		if err := awaitRollout(ctx, u.kube, obj); err != nil {
			return fmt.Errorf("wait for %s %s/%s: %w", obj.GetKind(), obj.GetNamespace(), obj.GetName(), err)
		}
	}
	if len(converted) > 0 {
		if err := u.awaitAnswers(ctx, wire.ScenarioFollows); err != nil {
			return err
		}
	}
	return u.applyEach(ctx, a, slices.Concat(converted, webhooks))
}

func (u *setUp) applyEach(ctx context.Context, a Addon, objects []*unstructured.Unstructured) error {
	for _, obj := range objects {
		if err := u.apply(ctx, a, obj); err != nil {
			return err
		}
	}
	return nil
}

func (u *setUp) noteConversion(obj *unstructured.Unstructured) {
	spec := func(fields ...string) string {
		value, _, _ := unstructured.NestedString(obj.Object, append([]string{"spec"}, fields...)...)
		return value
	}
	if obj.GetKind() == "CustomResourceDefinition" && spec("conversion", "strategy") == "Webhook" {
		u.converted = append(u.converted, schema.GroupKind{Group: spec("group"), Kind: spec("names", "kind")})
	}
}

// suspend leaves what is malformed as it is, for the API server to refuse.
func suspend(configuration *unstructured.Unstructured) {
	hooks, _ := configuration.Object["webhooks"].([]any)
	for _, item := range hooks {
		hook, _ := item.(map[string]any)
		if conditions, isList := hook["matchConditions"].([]any); isList || hook != nil && hook["matchConditions"] == nil {
			hook["matchConditions"] = append(conditions, map[string]any{"name": wire.Suspension, "expression": "false"})
		}
	}
}

func hasPods(obj *unstructured.Unstructured) bool {
	kinds := []string{"Pod", "Deployment.apps", "StatefulSet.apps", "DaemonSet.apps", "ReplicaSet.apps", "Job.batch", "CronJob.batch"}
	return slices.Contains(kinds, obj.GroupVersionKind().GroupKind().String())
}

// apply takes one object at a time, since whether it has a namespace may depend on a definition just before it.
func (u *setUp) apply(ctx context.Context, a Addon, obj *unstructured.Unstructured) error {
	namespaced, err := u.kube.IsObjectNamespaced(obj)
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
	return u.Apply(ctx, document)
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
		return errors.New(strings.TrimRight(status, ".\n"))
	})
}
