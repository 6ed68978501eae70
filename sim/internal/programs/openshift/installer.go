package openshift

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/manifest"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/clusteroperator"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

const (
	// releaseVariable in a manifest stands for the number of the upgrade.
	releaseVariable = "${RELEASE}"
	releaseLabel    = "operator.openshift.io/release"
	owner           = "cluster-monitoring-operator"
)

// installer upgrades its namespace again and again, from a ConfigMap of manifests.
type installer struct {
	*program.Process
	kube         client.WithWatch
	source       client.ObjectKey
	progress     clusteroperator.Extension
	registration int
	objects      []*unstructured.Unstructured
	// interval is the pause after an upgrade, unless another is asked for or the manifests change.
	interval time.Duration
}

func runInstaller(ctx context.Context, p *program.Process) error {
	flags := p.Flags(owner)
	source := flags.String("manifests", "", "the ConfigMap to apply")
	interval := flags.Duration("interval", 0, "the pause between two upgrades")
	if err := flags.Parse(p.Args); err != nil {
		return err
	}
	c, err := kube.Client(p.Kube)
	if err != nil {
		return err
	}
	own, ownErr := clusteroperator.Read(ctx, c, clusteroperator.Installer)
	checker, checkerErr := clusteroperator.Read(ctx, c, clusteroperator.Checker)
	if err := errors.Join(ownErr, checkerErr); err != nil {
		return err
	}
	in := &installer{
		Process: p, kube: c, source: client.ObjectKey{Namespace: p.Namespace, Name: *source},
		progress: own.Extension, registration: checker.Extension.Registration + 1, interval: *interval,
	}
	for ctx.Err() == nil {
		if err := in.upgrade(ctx); err != nil && ctx.Err() == nil {
			p.Log().Error("upgrade abandoned", "number", in.progress.Started, "error", err)
			in.progress.Step = err.Error()
			poll.Pause(ctx, 100*time.Millisecond)
		}
	}
	return nil
}

// upgrade starts over when the manifests change, so that an edit can free one that is stuck.
func (in *installer) upgrade(ctx context.Context) error {
	var source corev1.ConfigMap
	checker, err := clusteroperator.Read(ctx, in.kube, clusteroperator.Checker)
	if err != nil {
		return err
	}
	in.progress.Started++
	in.progress.Blips, in.progress.FailedLookups = checker.Extension.Blips, checker.Extension.FailedLookups
	if err := errors.Join(in.report(ctx), in.kube.Get(ctx, in.source, &source)); err != nil {
		return err
	}
	ctx, edited := context.WithCancel(ctx)
	defer edited()
	go func() {
		defer edited()
		now := source.DeepCopy()
		_ = kube.AwaitObject(ctx, in.kube, now, func(error) error {
			if now.ResourceVersion == source.ResourceVersion {
				return errors.New("unchanged")
			}
			return nil
		})
	}()
	release := strconv.Itoa(in.progress.Started)
	in.objects, err = manifest.Parse(strings.ReplaceAll(source.Data[fixture.ManifestsKey], releaseVariable, release))
	if err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{in.uncordonAll, in.applyAll, in.settle, in.prune, in.drainAll} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	in.progress.Completed, in.progress.Step, in.progress.Registration = in.progress.Started, "", 0
	if len(in.ofKind(webhookKind)) > 0 {
		in.progress.Registration = in.registration
	}
	if err := in.report(ctx); err != nil {
		return err
	}
	in.rest(ctx)
	return nil
}

func (in *installer) rest(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, in.interval)
	defer cancel()
	own := clusteroperator.Named(clusteroperator.Installer)
	_ = kube.AwaitObject(ctx, in.kube, own, func(error) error {
		desired, _ := strconv.Atoi(own.GetAnnotations()[clusteroperator.DesiredUpgrade])
		if desired <= in.progress.Started {
			return errors.New("no upgrade is asked for")
		}
		return nil
	})
}

func (in *installer) report(ctx context.Context) error {
	return clusteroperator.Write(ctx, in.kube, clusteroperator.Installer, clusteroperator.Status{Extension: in.progress})
}

func (in *installer) ofKind(kind string) []*unstructured.Unstructured {
	var found []*unstructured.Unstructured
	for _, obj := range in.objects {
		if obj.GetKind() == kind {
			found = append(found, obj)
		}
	}
	return found
}

const webhookKind = "ValidatingWebhookConfiguration"

// applyAll goes in the order of the manifests, and registers a webhook once what came before it is ready.
func (in *installer) applyAll(ctx context.Context) error {
	for i, obj := range in.objects {
		if obj.GetKind() == webhookKind {
			if err := in.awaitReady(ctx, in.objects[:i]); err != nil {
				return err
			}
			if err := in.register(ctx, obj); err != nil {
				return err
			}
			continue
		}
		obj = obj.DeepCopy()
		if obj.GetKind() == "Service" {
			obj.SetLabels(labels.Merge(obj.GetLabels(), labels.Set{releaseLabel: strconv.Itoa(in.progress.Started)}))
			if err := in.replaceIfHeadlessChanges(ctx, obj); err != nil {
				return err
			}
		}
		if err := kube.ApplyObject(ctx, in.kube, owner, obj); err != nil {
			return err
		}
	}
	return nil
}

// replaceIfHeadlessChanges deletes a Service whose cluster IP would have to change, which the API forbids.
func (in *installer) replaceIfHeadlessChanges(ctx context.Context, obj *unstructured.Unstructured) error {
	var wanted, live corev1.Service
	if err := manifest.Convert(obj, &wanted); err != nil {
		return err
	}
	if err := in.kube.Get(ctx, client.ObjectKeyFromObject(obj), &live); err != nil {
		return client.IgnoreNotFound(err)
	}
	if (wanted.Spec.ClusterIP == corev1.ClusterIPNone) == (live.Spec.ClusterIP == corev1.ClusterIPNone) {
		return nil
	}
	return in.kube.Delete(ctx, &live)
}

// prune removes the Services of earlier releases.
func (in *installer) prune(ctx context.Context) error {
	var services corev1.ServiceList
	err := in.kube.List(ctx, &services, client.InNamespace(in.Namespace), client.HasLabels{releaseLabel})
	for _, service := range services.Items {
		if service.Labels[releaseLabel] != strconv.Itoa(in.progress.Started) {
			err = errors.Join(err, client.IgnoreNotFound(in.kube.Delete(ctx, &service)))
		}
	}
	return err
}

// register writes the webhook and waits for the checker's word on it. That fixes
// the order of events, which in production is left to chance.
func (in *installer) register(ctx context.Context, obj *unstructured.Unstructured) error {
	in.registration++
	obj = obj.DeepCopy()
	obj.SetAnnotations(labels.Merge(obj.GetAnnotations(), labels.Set{registrationAnnotation: strconv.Itoa(in.registration)}))
	if err := kube.ApplyObject(ctx, in.kube, owner, obj); err != nil {
		return err
	}
	return in.awaitChecker(ctx, func(s clusteroperator.Status) bool { return s.Extension.Registration >= in.registration })
}

func (in *installer) awaitChecker(ctx context.Context, done func(clusteroperator.Status) bool) error {
	return clusteroperator.Await(ctx, in.kube, clusteroperator.Checker, func(status clusteroperator.Status) error {
		if !done(status) {
			return errors.New("waiting for ClusterOperator " + clusteroperator.Checker)
		}
		return nil
	})
}

// settle waits until everything is ready and the cluster is no longer Degraded.
func (in *installer) settle(ctx context.Context) error {
	if err := in.awaitReady(ctx, in.objects); err != nil {
		return err
	}
	return in.awaitChecker(ctx, func(s clusteroperator.Status) bool { return !meta.IsStatusConditionTrue(s.Conditions, "Degraded") })
}

// awaitReady waits for each Deployment to roll out, and for each Service to have an endpoint.
func (in *installer) awaitReady(ctx context.Context, objects []*unstructured.Unstructured) error {
	if !slices.ContainsFunc(objects, func(obj *unstructured.Unstructured) bool { return obj.GetKind() == "Deployment" }) {
		return nil
	}
	for _, obj := range objects {
		var err error
		switch obj.GetKind() {
		case "Deployment":
			err = kube.AwaitRollout(ctx, in.kube, client.ObjectKeyFromObject(obj))
		case "Service":
			anyReady := func(ready []discoveryv1.Endpoint) bool { return len(ready) > 0 }
			err = in.awaitEndpoints(ctx, anyReady, client.MatchingLabels{discoveryv1.LabelServiceName: obj.GetName()})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (in *installer) awaitEndpoints(ctx context.Context, done func(ready []discoveryv1.Endpoint) bool, scope ...client.ListOption) error {
	scope = append(scope, client.InNamespace(in.Namespace))
	var list discoveryv1.EndpointSliceList
	return kube.AwaitList(ctx, in.kube, &list, func() error {
		var ready []discoveryv1.Endpoint
		for _, slice := range list.Items {
			for _, endpoint := range slice.Endpoints {
				if ptr.Deref(endpoint.Conditions.Ready, true) {
					ready = append(ready, endpoint)
				}
			}
		}
		if !done(ready) {
			return fmt.Errorf("waiting for endpoints; %d are ready", len(ready))
		}
		return nil
	}, scope...)
}
