package replica

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	podsecurity "k8s.io/pod-security-admission/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/capture"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

const (
	writers = 16
	// patience is how long a wait may go without any progress. What is still missing then is reported, and the run goes on.
	patience = 30 * time.Second
)

// Platform is where a replica is laid.
type Platform struct {
	Kube client.Client
	// Adopt runs put, and gives what that creates its stand-ins.
	Adopt func(put func() error) error
	// Budget is context.WithTimeout, for work that takes longer on a busy machine.
	Budget func(context.Context, time.Duration) (context.Context, context.CancelFunc)
}

// layer lays one plan on one platform.
type layer struct {
	Platform
	// items are those that nothing on the platform collides with.
	items []*item
	// hasDefaultClass says that the scenario has a default StorageClass.
	hasDefaultClass bool
	// stuck are the pods and workloads that said at the last look why they cannot start.
	stuck []refusal

	mu   sync.Mutex
	uids map[key]types.UID
	// unowned were created before one of their owners.
	unowned []*item
	leftOut Tally
}

// Lay creates the replica on a platform that has the scenario's objects already, and waits until its workloads are ready.
// It returns a sentence for each gap in the capture, each collision, each refusal and each workload that does not start.
func (p *Plan) Lay(ctx context.Context, on Platform) ([]string, error) {
	l := &layer{Platform: on, uids: map[key]types.UID{}, leftOut: Tally{}}
	if err := l.yield(ctx, p.items); err != nil {
		return nil, err
	}
	putPolicies := func(ctx context.Context) error { return l.create(ctx, policies) }
	for _, put := range []func(context.Context) error{l.putWorkloads, l.putHooks, putPolicies} {
		if err := l.Adopt(func() error { return put(ctx) }); err != nil {
			return nil, err
		}
	}
	return append(p.gaps(), l.leftOut.Lines()...), nil
}

// gaps keeps a verdict from seeming to rest on more of the cluster than the capture has.
func (p *Plan) gaps() (sentences []string) {
	for _, what := range p.Lacks {
		sentences = append(sentences, "the capture lacks "+text.Clip(what, 300))
	}
	if len(p.Problems) > 0 {
		count := text.Count(len(p.Problems), "part")
		sentences = append(sentences, fmt.Sprintf("%s of the capture could not be read, the first being %s", count, p.Problems[0]))
	}
	return sentences
}

func (l *layer) putWorkloads(ctx context.Context) error {
	if err := l.create(ctx, foundations, settings, pods, podSets); err != nil {
		return err
	}
	// A pod whose claim is not bound yet would look as if it could never be scheduled.
	if err := l.await(ctx, "not bound", l.unboundClaims); err != nil {
		return err
	}
	if err := l.create(ctx, workloads); err != nil {
		return err
	}
	if err := l.await(ctx, "not served", l.unservedKinds); err != nil {
		return err
	}
	if err := l.create(ctx, customResources); err != nil {
		return err
	}
	if err := l.await(ctx, "not ready", l.unreadyWorkloads); err != nil {
		return err
	}
	for _, r := range l.stuck {
		l.note("unable to start", r)
	}
	if err := l.create(ctx, exposure, limits); err != nil {
		return err
	}
	if err := l.await(ctx, "not counted yet", l.uncounted); err != nil {
		return err
	}
	return l.linkOwners(ctx)
}

func (l *layer) putHooks(ctx context.Context) error {
	down, err := l.servicesDown(ctx)
	if err != nil {
		return err
	}
	const heading = "left out, since its Service's workload has no ready pod"
	l.items = slices.DeleteFunc(l.items, func(it *item) bool {
		dead := it.stage >= aggregation && slices.ContainsFunc(it.needs, down.Has)
		if dead {
			l.note(heading, it)
		}
		return dead
	})
	err = inParallel(ctx, l.items, func(ctx context.Context, it *item) error {
		if it.conversion == nil || l.uid(it.key) == "" {
			return nil
		}
		if down.Has(it.converter) {
			l.note("without its conversion webhook, since that has no ready pod", it)
			return nil
		}
		return l.tolerate(it, "without its conversion webhook",
			l.Kube.Patch(ctx, it.stub(), client.RawPatch(types.MergePatchType, it.conversion)))
	})
	if err != nil {
		return err
	}
	if err := l.create(ctx, aggregation, webhooks); err != nil {
		return err
	}
	return l.linkOwners(ctx)
}

// yield leaves out what the platform or the scenario has already, with all that belongs to it.
func (l *layer) yield(ctx context.Context, items []*item) error {
	existing, listed := map[key]bool{}, map[schema.GroupKind]bool{}
	labels := map[key]map[string]string{}
	for _, it := range items {
		if listed[it.kind] || it.stage == customResources {
			continue
		}
		listed[it.kind] = true
		var list metav1.PartialObjectMetadataList
		list.SetGroupVersionKind(it.kind.WithVersion(it.version))
		if err := l.Kube.List(ctx, &list); err != nil && !meta.IsNoMatchError(err) {
			return fmt.Errorf("list the platform's %s objects: %w", it.kind.Kind, err)
		}
		for _, obj := range list.Items {
			k := key{it.kind, obj.Namespace, obj.Name}
			existing[k], labels[k] = true, obj.Labels
			l.hasDefaultClass = l.hasDefaultClass || it.kind == storageClasses && obj.Annotations[defaultClass] == "true"
		}
	}
	for _, it := range dependants(items, existing) {
		existing[it.key] = true
	}
	for _, it := range items {
		switch {
		case !existing[it.key]:
			l.items = append(l.items, it)
		case it.kind == capture.Namespaces:
			if err := l.addLabels(ctx, it, labels[it.key]); err != nil {
				return err
			}
		// Every cluster has these accounts, and they say nothing of the scenario.
		case !it.madeUp && it.kind != accounts:
			l.note("left out, since the scenario or the platform has it or its owner, and wins", it)
		}
	}
	return nil
}

// addLabels gives a namespace that the platform has too the capture's other labels, by which policies and webhooks choose it.
func (l *layer) addLabels(ctx context.Context, namespace *item, present map[string]string) error {
	var captured metav1.PartialObjectMetadata
	if err := json.Unmarshal(namespace.body, &captured); err != nil {
		return fmt.Errorf("decode %s: %w", namespace, err)
	}
	for name, value := range present {
		if theirs, has := captured.Labels[name]; has && theirs != value {
			l.note("with a label that the scenario has too, and wins", refusal{namespace.key, name})
		}
		delete(captured.Labels, name)
	}
	// The scenario's pods were not written for the capture's standard, and could not be replaced.
	if level := captured.Labels[podsecurity.EnforceLevelLabel]; level != "" && level != string(podsecurity.LevelPrivileged) {
		var pods corev1.PodList
		if err := l.Kube.List(ctx, &pods, client.InNamespace(namespace.name), client.Limit(1)); err != nil {
			return fmt.Errorf("list the pods of %s: %w", namespace, err)
		}
		if len(pods.Items) > 0 {
			l.note("without its Pod Security Standard, since the scenario has pods there", namespace)
			delete(captured.Labels, podsecurity.EnforceLevelLabel)
		}
	}
	if len(captured.Labels) == 0 {
		return nil
	}
	patch, err := json.Marshal(fields{"metadata": fields{"labels": captured.Labels}})
	if err != nil {
		return fmt.Errorf("encode the labels of %s: %w", namespace, err)
	}
	err = l.Kube.Patch(ctx, namespace.stub(), client.RawPatch(types.MergePatchType, patch))
	// It may have been left out only for the sake of its owner.
	return l.tolerate(namespace, "without its labels", client.IgnoreNotFound(err))
}

const defaultClass = "storageclass.kubernetes.io/is-default-class"

func inParallel(ctx context.Context, items []*item, do func(context.Context, *item) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(writers)
	for _, it := range items {
		group.Go(func() error { return do(ctx, it) })
	}
	return group.Wait()
}

func (l *layer) create(ctx context.Context, stages ...stage) error {
	for _, s := range stages {
		// An object that comes after its owner needs no second write.
		var ownerless, owned []*item
		for _, it := range l.items {
			switch {
			case it.stage != s:
			case len(it.owners) == 0:
				ownerless = append(ownerless, it)
			default:
				owned = append(owned, it)
			}
		}
		for _, wave := range [][]*item{ownerless, owned} {
			if err := inParallel(ctx, wave, l.createOne); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *layer) createOne(ctx context.Context, it *item) error {
	obj := &unstructured.Unstructured{}
	if err := obj.UnmarshalJSON(it.body); err != nil {
		return fmt.Errorf("decode %s: %w", it, err)
	}
	if it.kind == storageClasses && l.hasDefaultClass {
		delete(at(obj.Object, "metadata", "annotations"), defaultClass)
	}
	references, complete := l.references(it)
	obj.SetOwnerReferences(references)
	var options client.CreateOptions
	// doctor reads the managedFields of workloads and of what guards them, as to tell who stopped a Deployment.
	if it.stage < workloads || it.stage == customResources {
		options.FieldManager = wire.NoHistory
	}
	err := l.Kube.Create(ctx, obj, &options)
	// A controller, such as the one that gives each namespace an account, was quicker.
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	if err != nil {
		return l.tolerate(it, "left out", err)
	}
	l.mu.Lock()
	l.uids[it.key] = obj.GetUID()
	if !complete {
		l.unowned = append(l.unowned, it)
	}
	l.mu.Unlock()
	if it.status == nil {
		return nil
	}
	err = l.Kube.Status().Patch(ctx, obj, client.RawPatch(types.MergePatchType, it.status))
	return l.tolerate(it, "without its status", err)
}

// tolerate notes that the API server has refused one object. Any other error is the platform's.
func (l *layer) tolerate(it *item, outcome string, err error) error {
	switch {
	case err == nil:
	case meta.IsNoMatchError(err):
		l.note(outcome+", since this Kubernetes does not serve its version", it)
	case apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err) || apierrors.IsNotFound(err) ||
		apierrors.IsMethodNotSupported(err) || apierrors.IsRequestEntityTooLargeError(err):
		l.note(outcome+", since the API server refused it", refusal{it.key, err.Error()})
	default:
		return fmt.Errorf("write %s: %w", it, err)
	}
	return nil
}

type refusal struct {
	key
	why string
}

func (r refusal) String() string { return fmt.Sprintf("%s (%s)", r.key, text.Clip(r.why, 200)) }

func (l *layer) note(heading string, what fmt.Stringer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.leftOut.add("in the capture, "+heading, what)
}

func (l *layer) uid(k key) types.UID {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.uids[k]
}

// references has the owners that exist. It is complete if the others will adopt the object by themselves.
func (l *layer) references(it *item) (references []metav1.OwnerReference, complete bool) {
	complete = true
	for _, o := range it.owners {
		if o.reference.UID = l.uid(o.key); o.reference.UID != "" {
			references = append(references, o.reference)
		} else if !adopts(o.kind, it.kind) {
			complete = false
		}
	}
	return references, complete
}

func adopts(owner, dependant schema.GroupKind) bool {
	return dependant == capture.Pods && (owner == replicaSets || owner == controllers) || dependant == replicaSets && owner == deployments
}

// linkOwners completes the objects whose owners came after them. One whose owner is still to come stays on the list.
func (l *layer) linkOwners(ctx context.Context) error {
	err := inParallel(ctx, l.unowned, func(ctx context.Context, it *item) error {
		references, _ := l.references(it)
		if len(references) == 0 {
			return nil
		}
		patch, err := json.Marshal(fields{"metadata": fields{"ownerReferences": references}})
		if err != nil {
			return err
		}
		err = l.Kube.Patch(ctx, it.stub(), client.RawPatch(types.MergePatchType, patch))
		return l.tolerate(it, "without its owner", client.IgnoreNotFound(err))
	})
	l.unowned = slices.DeleteFunc(l.unowned, func(it *item) bool {
		_, complete := l.references(it)
		return complete
	})
	return err
}

func (it *item) stub() *metav1.PartialObjectMetadata {
	stub := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: it.namespace, Name: it.name}}
	stub.SetGroupVersionKind(it.kind.WithVersion(it.version))
	return stub
}

// await waits until nothing is pending, or until the number of pending things has stopped falling.
func (l *layer) await(ctx context.Context, heading string, pending func(context.Context) ([]key, error)) error {
	var waiting []key
	fewest := math.MaxInt
	stalled, cancel := l.Budget(ctx, patience)
	defer func() { cancel() }()
	err := poll.Until(ctx, func(ctx context.Context) (err error) {
		began := time.Now()
		if waiting, err = pending(ctx); err != nil || len(waiting) == 0 {
			return err
		}
		// To list a large cluster again at once would starve what is being waited for.
		poll.Pause(ctx, min(2*time.Since(began), 2*time.Second))
		if len(waiting) < fewest {
			cancel()
			fewest = len(waiting)
			stalled, cancel = l.Budget(ctx, patience)
		}
		if stalled.Err() != nil {
			return ctx.Err()
		}
		return fmt.Errorf("%s: %s", heading, waiting[0])
	})
	for _, k := range slices.Compact(waiting) {
		l.note(heading, k)
	}
	return err
}
