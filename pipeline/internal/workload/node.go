package workload

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	nodeutil "k8s.io/component-helpers/node/util"
	"k8s.io/utils/ptr"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

const (
	// JoinTime is how long a new node may take to get ready.
	JoinTime = 5 * time.Minute
	// MaintenanceTime is how long a cordoned node may be away, as for a reboot.
	MaintenanceTime = 15 * time.Minute
	// AutoscalerTaint marks a node that the cluster autoscaler is taking away.
	AutoscalerTaint = "ToBeDeletedByClusterAutoscaler"
)

// NodeCondition is empty if the node does not have it.
func NodeCondition(node *corev1.Node, kind corev1.NodeConditionType) corev1.NodeCondition {
	_, condition := nodeutil.GetNodeCondition(&node.Status, kind)
	return ptr.Deref(condition, corev1.NodeCondition{})
}

// NodeReady reports the node's Ready condition.
func NodeReady(node *corev1.Node) bool {
	return NodeCondition(node, corev1.NodeReady).Status == corev1.ConditionTrue
}

// Leaving is true for a node that has been cordoned, or that an autoscaler is taking away.
func Leaving(node *corev1.Node) bool {
	removals := []string{AutoscalerTaint, "karpenter.sh/disrupted"}
	return node.Spec.Unschedulable || node.DeletionTimestamp != nil ||
		slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return slices.Contains(removals, t.Key) })
}

// joining is true for a new node whose kubelet is waiting for what every new node waits for.
func joining(v *access.View, node *corev1.Node) bool {
	ready := NodeCondition(node, corev1.NodeReady)
	waits := []string{"NetworkReady=false", "CSINode", "may not have completed yet", "not yet"}
	starting := ready.Status == "" || ready.Reason == "NodeStatusNeverUpdated" ||
		slices.ContainsFunc(waits, func(words string) bool { return strings.Contains(ready.Message, words) })
	return starting && v.Since(node.CreationTimestamp.Time) < JoinTime
}

// Excused is true for a node that is not Ready, and is still within its time to join or to come back from maintenance.
func Excused(v *access.View, node *corev1.Node) bool {
	ready := NodeCondition(node, corev1.NodeReady)
	if ready.Status == corev1.ConditionTrue {
		return false
	}
	return joining(v, node) || Leaving(node) && v.Since(ready.LastTransitionTime.Time) < MaintenanceTime
}

// home is the node of a DaemonSet's pod or of a static pod, which a drain leaves in place. It is nil for any other pod.
func (x *Index) home(pod *corev1.Pod) *corev1.Node {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.Kind != "DaemonSet" && owner.Kind != "Node" {
		return nil
	}
	return x.nodes[pod.Spec.NodeName]
}
