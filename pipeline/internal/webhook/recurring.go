package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/manifest"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// source is the ConfigMap entry from which an installer applies a webhook and its backend.
type source struct {
	configMap                    *corev1.ConfigMap
	key                          string
	objects                      []*unstructured.Unstructured
	webhook, service, deployment int
}

// diagnoseRecurring needs both a complaint about the webhook and a flaw in its manifests that explains it.
func (b *backend) diagnoseRecurring(ctx context.Context) (*plan.Diagnosis, error) {
	complaints, err := b.complaints()
	complaints = slices.DeleteFunc(slices.Clone(complaints), func(e corev1.Event) bool { return b.blamed(e) == "" })
	if len(complaints) == 0 || b.service.Name == "" {
		return nil, err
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
	// The manifests are what is edited, since the installer would undo a change to the live objects.
	repair := func(cause format.Cause, flaw, change, reason string) (*plan.Diagnosis, error) {
		edited, err := manifest.Join(src.objects)
		edit := action.EditConfigMap{ConfigMap: action.KeyOf(src.configMap), Entry: src.key, From: action.Digest(src.configMap.Data[src.key]), To: edited}
		return new(plan.Repair(cause, b.owner.Name, evidence+flaw,
			plan.Do(edit, fmt.Sprintf("in ConfigMap %s, %s", src.configMap.Name, change), reason).Lasting(),
			plan.Do(action.AwaitSettled{Deployment: action.KeyOf(&d), Hook: b.blamed(latest)}, "wait for the installer", "it applies the manifests"))), err
	}
	switch {
	case src.webhook < src.service:
		webhook := src.objects[src.webhook]
		src.objects = append(slices.Delete(src.objects, src.webhook, src.webhook+1), webhook)
		return repair(format.WebhookBeforeService, "the webhook comes before its Service", "register the webhook last", "its Service must exist first")
	case ptr.Deref(d.Spec.Replicas, 1) == 1:
		if err := src.makeAvailable(&d); err != nil {
			return nil, err
		}
		return repair(format.WebhookBackendFragile, "its backend has one replica", "give the backend two replicas, a disruption budget and a cluster IP", "one pod must serve while the other is evicted")
	}
	return nil, nil
}

// blamed is the backend's webhook that a complaint names, if it names one.
func (b *backend) blamed(complaint corev1.Event) string {
	for _, name := range b.names() {
		if slices.Contains(strings.Fields(complaint.Message), name+":") {
			return name
		}
	}
	return ""
}

func (b *backend) findSource(ctx context.Context) (*source, error) {
	var configMaps []corev1.ConfigMap
	err := access.Pages(ctx, b.kube, &corev1.ConfigMapList{}, func(page *corev1.ConfigMapList) { configMaps = append(configMaps, page.Items...) }, client.InNamespace(b.service.Namespace))
	for _, configMap := range configMaps {
		for key, text := range configMap.Data {
			objects, _ := manifest.Parse(text) // Most entries are not manifests.
			find := func(kind, name string) int {
				return slices.IndexFunc(objects, func(o *unstructured.Unstructured) bool { return o.GetKind() == kind && o.GetName() == name })
			}
			src := &source{configMap: &configMap, key: key, objects: objects, webhook: find(b.owner.Kind, b.owner.Name)}
			var written configurationFields
			var service corev1.Service
			if src.webhook < 0 || manifest.Convert(objects[src.webhook], &written) != nil {
				continue
			}
			own := slices.IndexFunc(written.Webhooks, func(hook admissionv1.ValidatingWebhook) bool { return slices.Contains(b.names(), hook.Name) })
			if own < 0 {
				continue
			}
			// The name is taken from the manifest, where it may still hold a variable.
			if src.service = find("Service", serviceOf(written.Webhooks[own].ClientConfig).Name); src.service < 0 || manifest.Convert(objects[src.service], &service) != nil {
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
	if !slices.ContainsFunc(src.objects, func(o *unstructured.Unstructured) bool { return protects(o, d) }) {
		src.objects = slices.Insert(src.objects, src.deployment+1, budget...)
	}
	return err
}

// protects reports whether an object is a disruption budget for the Deployment's pods.
func protects(o *unstructured.Unstructured, d *appsv1.Deployment) bool {
	var budget policyv1.PodDisruptionBudget
	if o.GetKind() != "PodDisruptionBudget" || manifest.Convert(o, &budget) != nil {
		return false
	}
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	return err == nil && selector.Matches(labels.Set(d.Spec.Template.Labels))
}
