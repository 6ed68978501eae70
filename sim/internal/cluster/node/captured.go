package node

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/record"
)

// standFor gives the node the size of a captured one.
func (n *Node) standFor(captured *corev1.Node) {
	maps.Copy(*n.size.Load(), captured.Status.Capacity)
	n.events = onlyWarnings{n.events}
}

// onlyWarnings drops the events of stand-ins that start and stop, which would be a third of all that a capture writes.
type onlyWarnings struct{ record.EventRecorder }

func (r onlyWarnings) Event(about runtime.Object, kind, reason, message string) {
	if kind == corev1.EventTypeWarning {
		r.EventRecorder.Event(about, kind, reason, message)
	}
}
