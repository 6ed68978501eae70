package workload

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

// Backend says why a Service has no ready endpoint.
type Backend struct {
	Words string
	// Chain goes from the Service to its workloads, and to the pod that is in trouble.
	Chain, Blames []plan.Object
	// Starting is true if nothing shows a failure, and pods are within their time to start.
	Starting bool
}

// ChainOf is a Service and the workloads behind it.
func (x *Index) ChainOf(service *corev1.Service) []plan.Object {
	chain := []plan.Object{ObjectOf("Service", service)}
	for _, w := range x.Behind(service) {
		chain = append(chain, w.Object)
	}
	return chain
}

// Explain follows a Service that has no ready endpoint down to the reason.
func (x *Index) Explain(ctx context.Context, service *corev1.Service) Backend {
	backend := Backend{Chain: x.ChainOf(service)}
	workloads := x.Behind(service)
	for _, w := range workloads {
		if trouble := w.Trouble; trouble != nil {
			backend.Words, backend.Blames = x.WithLog(ctx, trouble), trouble.Blames
			backend.Chain = append(backend.Chain, ObjectOf("Pod", trouble.Pod))
			return backend
		}
		if w.Refusal != "" {
			backend.Words, backend.Blames = fmt.Sprintf("%s cannot create pods: %s", w.Ref(), w.Refusal), BlamedByRefusal(w.Refusal)
			return backend
		}
	}
	for _, w := range workloads {
		if i := slices.IndexFunc(w.Pods, Live); i >= 0 {
			return x.starting(ctx, backend, w, w.Pods[i])
		}
	}
	switch {
	case len(service.Spec.Selector) == 0:
		backend.Words = "it has no selector, and nothing has given it an endpoint"
	case len(workloads) == 0:
		backend.Words = "its selector matches no workload"
		// A director that runs no post-deploy scripts never creates the add-ons, and those live in kube-system.
		if service.Namespace == metav1.NamespaceSystem {
			backend.Blames = []plan.Object{plan.AnyFindingOf(format.PostDeployOff)}
		}
	case slices.ContainsFunc(workloads, func(w *Workload) bool { return w.Wanted > 0 }):
		backend.Words, backend.Starting = workloads[0].Ref()+" has no pod yet", true
		backend.Blames = []plan.Object{plan.AnyFindingOf(rule.LeaderLeaseLapsed)}
	default:
		backend.Words = workloads[0].Ref() + " is meant to run no pods"
	}
	return backend
}

func (x *Index) starting(ctx context.Context, backend Backend, w *Workload, pod *corev1.Pod) Backend {
	words := "pod " + pod.Name + " is not ready"
	warning, found := x.LastWarning(ObjectOf("Pod", pod), "Unhealthy", "FailedCreatePodSandBox", "FailedMount", "FailedScheduling")
	if Ready(pod) {
		words = "pod " + pod.Name + " is ready, and is not among the endpoints"
	} else if found {
		words += ": " + warning.Message
	}
	backend.Words = x.WithLog(ctx, &Trouble{Pod: pod, Words: words, Container: UnreadyContainer(pod)})
	backend.Starting = !overdue(w, pod)
	if Ready(pod) {
		backend.Starting = x.view.Since(Condition(pod, corev1.PodReady).LastTransitionTime.Time) < StartUp
	}
	backend.Chain = append(backend.Chain, ObjectOf("Pod", pod))
	backend.Blames = append(Surroundings(pod), plan.AnyFindingOf(rule.PodNetworkFailing))
	return backend
}

// overdue reports whether a pod's Deployment has given up waiting for it.
func overdue(w *Workload, pod *corev1.Pod) bool {
	if w.Deployment == nil {
		return false
	}
	progress := action.Condition(w.Deployment, appsv1.DeploymentProgressing)
	return progress.Reason == "ProgressDeadlineExceeded" && !progress.LastUpdateTime.Before(&pod.CreationTimestamp)
}
