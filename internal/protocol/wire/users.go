package wire

import (
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The operations of the cluster's users.
const (
	// CallServices calls every Service now. From then on each is also called whenever its way may have changed.
	CallServices Op[None, Availability] = "users.call"
	// TakePulse calls nothing, and is cheap enough to be asked often.
	TakePulse Op[None, Pulse] = "users.pulse"
)

// Availability is all that the users have seen so far.
type Availability struct {
	// Pods has each change of a pod, in the order in which the API server made them.
	Pods []PodState
	Gaps []Gap
}

// Pulse sums up the Availability.
type Pulse struct {
	// Changes grows with each gap, and with each change of a pod that is meant to stay.
	Changes int
	// Down counts the Services that some user could once reach, and cannot now.
	Down int
}

// Workload is a Deployment, a StatefulSet, a DaemonSet or another owner of pods, or a pod that nothing manages.
type Workload struct{ Group, Resource, Namespace, Name string }

// WorkloadOf also reports whether the pod is meant to stay.
func WorkloadOf(pod *corev1.Pod) (workload Workload, longLived bool) {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return Workload{"", "pods", pod.Namespace, pod.Name}, pod.GenerateName == "" && pod.Spec.RestartPolicy == corev1.RestartPolicyAlways
	}
	deployment, hashed := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	if hashed && owner.Kind == "ReplicaSet" {
		return Workload{appsv1.GroupName, "deployments", pod.Namespace, deployment}, true
	}
	group := owner.APIVersion[:max(strings.Index(owner.APIVersion, "/"), 0)]
	return Workload{group, strings.ToLower(owner.Kind) + "s", pod.Namespace, owner.Name}, group == appsv1.GroupName
}

// PodState is a pod from one moment on.
type PodState struct {
	At time.Time
	// Since is when the pod was first seen.
	Since      time.Time
	UID, Owner types.UID
	Name, Node string
	Workload   Workload
	LongLived  bool
	Labels     map[string]string
	// Serving is true if the pod is ready, as far as its kubelet knows, and is not being deleted.
	Serving, Deleted bool
	Restarts         int32
	Priority         int32
	PriorityClass    string
	// Disruption is the reason of the condition DisruptionTarget, such as PreemptionByScheduler.
	Disruption string
}

// Route is the way from a caller to one port of a Service.
type Route struct {
	// Caller is the zero value for a client that is no pod, such as a load balancer.
	Caller             Workload
	Namespace, Service string
	Port               int32
}

// Gap is a time for which a route failed, after it had answered.
type Gap struct {
	Route
	// Ended is zero while the gap lasts.
	Began, Ended time.Time
	// Failure is the first one, and Last the latest.
	Failure, Last Failure
	// Pods are the endpoints that failed. If there were none, they are the last that answered.
	Pods []types.UID
	// Slices are the names that the Service's EndpointSlices have had.
	Slices []string
}

// Failure says why a call got no answer, in words for a report.
type Failure string

// The outcomes of a call.
const (
	Answered Failure = ""
	// NotCalled says nothing of the Service: the caller had no running pod.
	NotCalled  Failure = "nobody called"
	NoService  Failure = "the Service or its port was gone"
	Deselected Failure = "the Service no longer selected its pods"
	NoEndpoint Failure = "no pod behind the Service was ready"
	Refused    Failure = "the connection was refused"
	Denied     Failure = "a network policy dropped the connection"
	Dropped    Failure = "the connection timed out"
	NoName     Failure = "the name server knew no Service"
	// Unrouted is also what a proxy gives for a moment while it catches up with a rollout.
	Unrouted Failure = "the Service's address led to none of its pods"
)
