package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/manifest"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// listComplaints returns the events in which a cluster operator went Degraded. They outlast the blip.
func listComplaints(ctx context.Context, c client.Client) ([]corev1.Event, error) {
	var events corev1.EventList
	err := c.List(ctx, &events, client.MatchingFields{"involvedObject.kind": "ClusterOperator"})
	return events.Items, err
}

// source is the ConfigMap entry from which an installer applies a webhook and its backend.
type source struct {
	configMap                    *corev1.ConfigMap
	key                          string
	objects                      []*unstructured.Unstructured
	webhook, service, deployment int
}

// diagnoseRecurring needs both a complaint about the webhook and a flaw in its manifests that explains it.
func (b *backend) diagnoseRecurring(ctx context.Context, complaints []corev1.Event) (*plan.Diagnosis, error) {
	complaints = slices.DeleteFunc(slices.Clone(complaints), func(e corev1.Event) bool { return !strings.Contains(e.Message, b.hooks[0].Name+": ") })
	if len(complaints) == 0 {
		return nil, nil
	}
	src, err := b.findSource(ctx)
	if src == nil {
		return nil, err
	}
	var d appsv1.Deployment
	if err := manifest.Convert(src.objects[src.deployment], &d); err != nil {
		return nil, err
	}
	latest := slices.MaxFunc(complaints, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	evidence := fmt.Sprintf("ClusterOperator %s went Degraded %d times (%s); in ConfigMap %s/%s, ",
		latest.InvolvedObject.Name, len(complaints), latest.Message, src.configMap.Namespace, src.configMap.Name)
	name := b.configuration.GetName()
	switch {
	case src.webhook < src.service:
		webhook := src.objects[src.webhook]
		src.objects = append(slices.Delete(src.objects, src.webhook, src.webhook+1), webhook)
		return new(plan.Repair(format.WebhookBeforeService, name, evidence+"the webhook comes before its Service", b.settled(&d),
			src.publish(b.kube, "register the webhook last", "its Service must exist first"))), nil
	case ptr.Deref(d.Spec.Replicas, 1) == 1:
		if err := src.makeAvailable(&d); err != nil {
			return nil, err
		}
		return new(plan.Repair(format.WebhookBackendFragile, name, evidence+"its backend has one replica", b.settled(&d),
			src.publish(b.kube, "give the backend two replicas, a disruption budget and a cluster IP", "one pod must serve while the other is evicted"))), nil
	}
	return nil, nil
}

func (b *backend) findSource(ctx context.Context) (*source, error) {
	var configMaps corev1.ConfigMapList
	err := b.kube.List(ctx, &configMaps, client.InNamespace(b.service.Namespace))
	for _, configMap := range configMaps.Items {
		for key, text := range configMap.Data {
			objects, _ := manifest.Parse(text) // Most entries are not manifests.
			find := func(kind, name string) int {
				return slices.IndexFunc(objects, func(o *unstructured.Unstructured) bool { return o.GetKind() == kind && o.GetName() == name })
			}
			src := &source{configMap: &configMap, key: key, objects: objects, webhook: find(b.configuration.GetKind(), b.configuration.GetName())}
			var written configurationFields
			var service corev1.Service
			if src.webhook < 0 || manifest.Convert(objects[src.webhook], &written) != nil || len(written.Webhooks) == 0 || written.Webhooks[0].ClientConfig.Service == nil {
				continue
			}
			// The name is taken from the manifest, where it may still hold a variable.
			if src.service = find("Service", written.Webhooks[0].ClientConfig.Service.Name); src.service < 0 || manifest.Convert(objects[src.service], &service) != nil {
				continue
			}
			src.deployment = slices.IndexFunc(objects, func(o *unstructured.Unstructured) bool {
				podLabels, _, _ := unstructured.NestedStringMap(o.Object, "spec", "template", "metadata", "labels")
				return o.GetKind() == "Deployment" && access.Selects(&service, podLabels)
			})
			if src.deployment >= 0 {
				return src, nil
			}
		}
	}
	return nil, err
}

// makeAvailable is the remedy that OpenShift shipped.
func (src *source) makeAvailable(d *appsv1.Deployment) error {
	service := src.objects[src.service].Object
	if ip, _, _ := unstructured.NestedString(service, "spec", "clusterIP"); ip == corev1.ClusterIPNone {
		unstructured.RemoveNestedField(service, "spec", "clusterIP")
	}
	selector, err := json.Marshal(d.Spec.Selector)
	if err != nil {
		return err
	}
	budget, err := manifest.Parse(fmt.Sprintf(`{"apiVersion":"policy/v1","kind":"PodDisruptionBudget","metadata":{"name":%q,"namespace":%q},"spec":{"minAvailable":1,"selector":%s}}`,
		d.Name, d.Namespace, selector))
	err = errors.Join(err, unstructured.SetNestedField(src.objects[src.deployment].Object, int64(2), "spec", "replicas"))
	if !slices.ContainsFunc(src.objects, func(o *unstructured.Unstructured) bool { return o.GetKind() == "PodDisruptionBudget" }) {
		src.objects = slices.Insert(src.objects, src.deployment+1, budget...)
	}
	return err
}

// publish edits the manifests, since the installer would undo a change to the live objects.
// The update fails if somebody has changed them since they were read.
func (src *source) publish(c client.Client, change, reason string) plan.Step {
	return plan.Step{Name: fmt.Sprintf("in ConfigMap %s, %s", src.configMap.Name, change), Reason: reason, Run: func(ctx context.Context) (err error) {
		if src.configMap.Data[src.key], err = manifest.Join(src.objects); err != nil {
			return err
		}
		return c.Update(ctx, src.configMap)
	}}
}

// settled is the backend at two replicas or more, and no operator Degraded about the webhook.
func (b *backend) settled(written *appsv1.Deployment) func(context.Context) error {
	return func(ctx context.Context) error {
		var d appsv1.Deployment
		operators, err := access.ListCustom[struct {
			Status struct {
				Conditions []struct{ Type, Status, Message string }
			}
		}](ctx, b.kube, "config.openshift.io", "ClusterOperator")
		if err := errors.Join(err, b.kube.Get(ctx, client.ObjectKeyFromObject(written), &d)); err != nil {
			return err
		}
		for _, operator := range operators {
			for _, c := range operator.Fields.Status.Conditions {
				if c.Type == "Degraded" && c.Status == "True" && strings.Contains(c.Message, b.hooks[0].Name) {
					return errors.New(c.Message)
				}
			}
		}
		if *d.Spec.Replicas < 2 || d.Status.AvailableReplicas == 0 {
			return fmt.Errorf("deployment %s has %d of %d replicas available", d.Name, d.Status.AvailableReplicas, *d.Spec.Replicas)
		}
		return nil
	}
}
