package webhook

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:     format.WebhookBackendFragile,
		System:    rule.Webhooks,
		Subject:   configurationSubject,
		Evidence:  "An OpenShift operator has been unable to connect to the webhook, whose backend has one replica and does not crash",
		Remedy:    "Give it two replicas, a disruption budget and a cluster IP, in its manifests. Escalate if they are not in a ConfigMap",
		Reads:     openShiftReads,
		DependsOn: dependsOn,
		Refines:   []format.Cause{format.WebhookBackendDown},
		Detect:    eachBackend(admissionBackends, (*backend).fragile),
	})
}

// podMissing is false for a lookup that got no answer at all, which is the fault of the cluster's DNS.
func podMissing(problem string) bool {
	return strings.Contains(problem, "no such host") || strings.HasPrefix(problem, "dial tcp") && !strings.Contains(problem, "lookup")
}

func (b *backend) fragile(ctx context.Context) (*plan.Diagnosis, error) {
	complaint, err := b.complaint(podMissing)
	if complaint == nil {
		return nil, err
	}
	live, err := b.deployment()
	if live == nil || ptr.Deref(live.Spec.Replicas, 1) != 1 {
		return nil, err
	}
	pods, err := access.PodsOf(ctx, b.Kube, live)
	if err != nil {
		return nil, err
	}
	// A second replica would crash too.
	if slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp == nil && b.failure(pod, live) != "" }) {
		return nil, nil
	}
	src, err := b.findSource(ctx)
	if err != nil {
		return nil, err
	}
	if src == nil {
		return b.fragileAsDeployed(live, complaint), nil
	}
	if ptr.Deref(src.workload.Spec.Replicas, 1) != 1 {
		return nil, nil
	}
	if err := src.makeAvailable(); err != nil {
		return nil, err
	}
	d := plan.Repair(b.owner.Name, fmt.Sprintf("%s; in %s, its backend has one replica", complaint, src),
		src.steps("give the backend two replicas, a disruption budget and a cluster IP", "one pod must serve while the other is evicted",
			action.AwaitSettled{Hook: complaint.hook, Replicas: 2})...)
	return new(d.Through(complaint.object())), nil
}

// fragileAsDeployed needs the backend to have come back by itself. While it is still down, the cause may be another.
func (b *backend) fragileAsDeployed(live *appsv1.Deployment, complaint *complaint) *plan.Diagnosis {
	if !b.serving[b.service] {
		return nil
	}
	evidence := fmt.Sprintf("%s; it serves again, and deployment %s has one replica", complaint, live.Name)
	change := fmt.Sprintf("give deployment %s/%s two replicas and a disruption budget", live.Namespace, live.Name)
	if b.services[b.service].Spec.ClusterIP == corev1.ClusterIPNone {
		evidence += " behind a headless Service, which has no name while it has no ready pod"
		change += fmt.Sprintf(", and Service %s a cluster IP", b.service)
	}
	return b.inRelease(complaint, evidence, change)
}

// makeAvailable is the remedy that OpenShift shipped.
func (src *source) makeAvailable() error {
	service, _ := find(src.documents[src.service:], "Service", func(*corev1.Service) bool { return true })
	if service.Spec.ClusterIP == corev1.ClusterIPNone {
		for _, field := range []string{"clusterIP", "clusterIPs"} {
			if err := src.edit(src.service, kyaml.Lookup("spec"), kyaml.Clear(field)); err != nil {
				return err
			}
		}
	}
	if err := src.edit(src.deployment, kyaml.Lookup("spec"), kyaml.SetField("replicas", kyaml.NewScalarRNode("2"))); err != nil {
		return err
	}
	if src.budgeted {
		return nil
	}
	// Kubernetes' own type would add an empty status.
	budget, err := yaml.Marshal(struct {
		metav1.TypeMeta
		Metadata metav1.ObjectMeta                `json:"metadata"`
		Spec     policyv1.PodDisruptionBudgetSpec `json:"spec"`
	}{
		metav1.TypeMeta{APIVersion: "policy/v1", Kind: "PodDisruptionBudget"},
		metav1.ObjectMeta{Namespace: src.workload.Namespace, Name: src.workload.Name},
		policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(1)), Selector: src.workload.Spec.Selector},
	})
	if err != nil {
		return err
	}
	src.documents = slices.Insert(src.documents, src.deployment+1, string(budget))
	return nil
}
