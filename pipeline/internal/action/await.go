package action

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubectl/pkg/polymorphichelpers"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// AwaitService waits for a ready endpoint. It gives up if no node has the labels that the Service's pods select.
type AwaitService struct {
	wait
	Service Key `json:"service"`
}

func (a AwaitService) Met(ctx context.Context, s *access.Systems) error {
	serves, err := access.Serves(ctx, s.Kube, client.ObjectKey(a.Service))
	if err != nil || serves {
		return err
	}
	if hopeless := a.unschedulable(ctx, s); hopeless != "" {
		return NeedsPerson(hopeless)
	}
	return fmt.Errorf("service %s has no ready endpoint", a.Service.Name)
}

func (a AwaitService) Watches() access.Selection {
	return access.Selection{
		Resource:  discoveryv1.SchemeGroupVersion.WithResource("endpointslices"),
		Namespace: a.Service.Namespace, Labels: discoveryv1.LabelServiceName + "=" + a.Service.Name,
	}
}

// unschedulable says why none of the Service's pods will get a node. It is empty if one may, or if that cannot be read.
func (a AwaitService) unschedulable(ctx context.Context, s *access.Systems) (why string) {
	service, err := get[corev1.Service](ctx, s, a.Service)
	if err != nil || len(service.Spec.Selector) == 0 {
		return ""
	}
	var pods corev1.PodList
	if s.Kube.List(ctx, &pods, client.InNamespace(service.Namespace), client.MatchingLabels(service.Spec.Selector)) != nil {
		return ""
	}
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp != nil {
			continue
		}
		i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable })
		if i < 0 {
			return ""
		}
		var nodes corev1.NodeList
		err := s.Kube.List(ctx, &nodes, client.MatchingLabels(pod.Spec.NodeSelector), client.Limit(1))
		if err != nil || len(nodes.Items) > 0 || nodes.Continue != "" {
			return ""
		}
		why = fmt.Sprintf("no node has the labels that pod %s selects (%s)", pod.Name, pod.Status.Conditions[i].Message)
	}
	return why
}

// AwaitRollout waits until kubectl rollout status would call a Deployment rolled out.
type AwaitRollout struct {
	wait
	Deployment Key `json:"deployment"`
}

func (a AwaitRollout) Met(ctx context.Context, s *access.Systems) error {
	d, err := access.Ref{APIVersion: "apps/v1", Kind: "Deployment", Namespace: a.Deployment.Namespace, Name: a.Deployment.Name}.Get(ctx, s.Kube)
	if err != nil {
		return err
	}
	status, done, err := (&polymorphichelpers.DeploymentStatusViewer{}).Status(d, 0)
	if err != nil || done {
		return err
	}
	return errors.New(strings.TrimSpace(status))
}

func (a AwaitRollout) Watches() access.Selection {
	return access.Selection{
		Resource:  appsv1.SchemeGroupVersion.WithResource("deployments"),
		Namespace: a.Deployment.Namespace, Fields: "metadata.name=" + a.Deployment.Name,
	}
}

// AwaitSettled waits until a webhook's backend is available, and no cluster operator is Degraded about the webhook.
type AwaitSettled struct {
	wait
	Deployment Key    `json:"deployment"`
	Hook       string `json:"hook"`
	// Replicas is the least that the installer must have given the Deployment, if the plan raised them.
	Replicas int32 `json:"replicas,omitempty"`
}

func (a AwaitSettled) Met(ctx context.Context, s *access.Systems) error {
	d, err := get[appsv1.Deployment](ctx, s, a.Deployment)
	if err != nil {
		return err
	}
	if replicas(d) < a.Replicas || d.Status.AvailableReplicas == 0 {
		return fmt.Errorf("deployment %s has %d of %d replicas available", d.Name, d.Status.AvailableReplicas, replicas(d))
	}
	operators, err := ClusterOperators(s.Look(ctx))
	for _, operator := range operators {
		degraded := operator.Fields.Degraded()
		if degraded.Status == metav1.ConditionTrue && strings.Contains(degraded.Message, a.Hook) {
			return errors.New(degraded.Message)
		}
	}
	return err
}

// OperatorFields are the conditions of an OpenShift ClusterOperator.
type OperatorFields struct {
	Status struct{ Conditions []metav1.Condition }
}

// Degraded is empty if the operator does not have that condition.
func (f OperatorFields) Degraded() metav1.Condition {
	return ptr.Deref(meta.FindStatusCondition(f.Status.Conditions, "Degraded"), metav1.Condition{})
}

// ClusterOperators lists none on a cluster that is not OpenShift.
var ClusterOperators = access.ListOf[OperatorFields]("config.openshift.io", "ClusterOperator")

// AwaitLeaders waits until controller-manager and the scheduler renew their leases.
type AwaitLeaders struct{ wait }

func (AwaitLeaders) Met(ctx context.Context, s *access.Systems) error {
	lapsed, err := s.Lapsed(ctx)
	if len(lapsed) > 0 {
		return fmt.Errorf("nobody renews lease %s", lapsed[0].Name)
	}
	return err
}
