package node

import (
	"errors"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/record"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// standFor gives the node the size of a captured one.
func (n *Node) standFor(captured *corev1.Node) {
	maps.Copy(*n.size.Load(), captured.Status.Capacity)
	n.events = onlyWarnings{n.events}
}

// isCaptured is true for a pod whose containers are all stand-ins. They read and use nothing, and there can be thousands of them.
func (p *pod) isCaptured() bool { return p.latest.Load().Spec.NodeSelector[wire.CapturedNode] != "" }

// isBeingLaid is true for a captured pod during the set-up. It starts without its Secrets and ConfigMaps, since the site supplies
// those that are missing, and so many pods that asked again and again would starve it.
func (p *pod) isBeingLaid() bool { return p.isCaptured() && p.node.Registry.StandIns.IsOpen() }

// capturedStart is how long a captured pod has to get ready before its status is written, which spares a write for each step on the way.
const capturedStart = 5 * time.Second

var errStarting = errors.New("the pod is still starting")

// onlyWarnings drops the events of stand-ins that start and stop, which would be a third of all that a capture writes.
type onlyWarnings struct{ record.EventRecorder }

func (r onlyWarnings) Event(about runtime.Object, kind, reason, message string) {
	if kind == corev1.EventTypeWarning {
		r.EventRecorder.Event(about, kind, reason, message)
	}
}
