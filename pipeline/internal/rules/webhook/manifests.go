package webhook

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

// source is the ConfigMap entry from which an installer applies a webhook and its backend.
type source struct {
	configMap *corev1.ConfigMap
	key       string
	// documents are as their authors wrote them, so that an edit keeps their comments.
	documents []string
	// webhook, service and deployment are indexes into documents.
	webhook, service, deployment int
	workload                     appsv1.Deployment
	budgeted                     bool
}

func (src *source) String() string {
	return "ConfigMap " + client.ObjectKeyFromObject(src.configMap).String()
}

// findSource returns nil if no ConfigMap that can be edited has the backend's manifests.
func (b *backend) findSource(ctx context.Context) (found *source, err error) {
	err = access.Each(ctx, b.Kube, &corev1.ConfigMapList{}, func(configMap *corev1.ConfigMap) {
		for _, key := range slices.Sorted(maps.Keys(configMap.Data)) {
			if found == nil && editable(configMap) && strings.Contains(configMap.Data[key], b.owner.Kind) {
				found = b.readSource(configMap, key)
			}
		}
	}, client.InNamespace(b.service.Namespace))
	return found, err
}

// editable is false for a ConfigMap that cannot change, or that OpenShift's cluster version operator would put back.
func editable(configMap *corev1.ConfigMap) bool {
	for annotation := range configMap.Annotations {
		if strings.HasPrefix(annotation, "include.release.openshift.io/") {
			return false
		}
	}
	return !ptr.Deref(configMap.Immutable, false)
}

// readSource returns nil for an entry that lacks the webhook, its Service or its Deployment.
func (b *backend) readSource(configMap *corev1.ConfigMap, key string) *source {
	src := &source{configMap: configMap, key: key}
	reader := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(configMap.Data[key])))
	for {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil
		}
		src.documents = append(src.documents, strings.TrimPrefix(string(document), "---\n"))
	}
	// The Service's name is taken from the manifest, where it may still hold a variable.
	var serviceName string
	_, src.webhook = find(src.documents, b.owner.Kind, func(c *action.ConfigurationFields) bool {
		i := slices.IndexFunc(c.Webhooks, func(hook admissionv1.ValidatingWebhook) bool { return slices.Contains(b.names(), hook.Name) })
		if i >= 0 {
			serviceName = serviceOf(c.Webhooks[i].ClientConfig).Name
		}
		return i >= 0 && c.Metadata.Name == b.owner.Name
	})
	var service corev1.Service
	service, src.service = find(src.documents, "Service", func(s *corev1.Service) bool { return s.Name == serviceName })
	src.workload, src.deployment = find(src.documents, "Deployment", func(d *appsv1.Deployment) bool {
		return access.Selects(&service, d.Spec.Template.Labels)
	})
	if min(src.webhook, src.service, src.deployment) < 0 {
		return nil
	}
	_, budget := find(src.documents, "PodDisruptionBudget", func(budget *policyv1.PodDisruptionBudget) bool {
		return rule.Selects(budget.Spec.Selector, src.workload.Spec.Template.Labels)
	})
	src.budgeted = budget >= 0
	return src
}

// find returns the first object of a kind that fits, and its index. The index is -1 if there is none.
func find[T any](documents []string, kind string, fits func(*T) bool) (none T, index int) {
	for i, document := range documents {
		var head metav1.TypeMeta
		var object T
		if yaml.Unmarshal([]byte(document), &head) != nil || head.Kind != kind || yaml.Unmarshal([]byte(document), &object) != nil {
			continue
		}
		if fits(&object) {
			return object, i
		}
	}
	return none, -1
}

// edit changes one document, and keeps its comments.
func (src *source) edit(index int, changes ...kyaml.Filter) error {
	document, err := kyaml.Parse(src.documents[index])
	if err != nil {
		return fmt.Errorf("reading %s: %w", src, err)
	}
	if err := document.PipeE(changes...); err != nil {
		return fmt.Errorf("editing %s: %w", src, err)
	}
	src.documents[index], err = document.String()
	return err
}

// steps write the documents back, and wait for the installer. A change to the live objects would not outlast its next run.
func (src *source) steps(change, reason string, settled action.AwaitSettled) []plan.Step {
	edit := action.EditConfigMap{
		ConfigMap: action.KeyOf(src.configMap), Entry: src.key,
		From: action.Digest(src.configMap.Data[src.key]), To: strings.Join(src.documents, "---\n"),
	}
	settled.Deployment = action.Key{Namespace: cmp.Or(src.workload.Namespace, src.configMap.Namespace), Name: src.workload.Name}
	return []plan.Step{
		plan.Do(edit, fmt.Sprintf("in ConfigMap %s, %s", src.configMap.Name, change), reason).Lasting(),
		plan.Do(settled, "wait for the installer", "it applies the manifests"),
	}
}
