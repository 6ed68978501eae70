package node

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
)

// The reasons and messages of the events in this package are the kubelet's:
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/kubelet/events/event.go

// repeatAfter is how soon the same warning is counted again. The retries here are far quicker than a kubelet's.
const repeatAfter = 2 * time.Second

// repeated reports whether a message has been given within a time, and notes it otherwise.
func repeated(given *utilcache.Expiring, message string, within time.Duration) bool {
	_, recent := given.Get(message)
	if !recent {
		given.Set(message, nil, within)
	}
	return recent
}

func (n *Node) newRecorder() record.EventRecorder {
	// The default filter, 25 events and then one in five minutes, is made for a kubelet's pace.
	filter := record.WithCorrelatorOptions(record.CorrelatorOptions{BurstSize: 50, QPS: 1})
	// An event that the API server does not take holds up all later ones, by default for ten seconds at each attempt.
	broadcaster := record.NewBroadcaster(record.WithContext(n.ctx), filter, record.WithSleepDuration(retryDelay))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: n.Client.CoreV1().Events("")})
	return broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "kubelet", Host: n.name})
}

// event posts an event about the pod, or about the part of it that fieldPath names.
func (p *pod) event(fieldPath, kind, reason, message string) {
	spec := p.latest.Load()
	if kind == corev1.EventTypeWarning {
		within := repeatAfter
		if reason == "FailedCreatePodSandBox" {
			// Its count is all that tells a lasting failure from a passing one.
			within = retryDelay
		}
		if repeated(p.warned, fieldPath+message, within) {
			return
		}
		p.node.log.Error(reason, "pod", spec.Namespace+"/"+spec.Name, "error", message)
	}
	if p.node.Connected() && !p.isBooting() {
		about := &corev1.ObjectReference{
			APIVersion: "v1", Kind: "Pod", Namespace: spec.Namespace, Name: spec.Name, UID: spec.UID, FieldPath: fieldPath,
		}
		p.node.events.Event(about, kind, reason, message)
	}
}

func (p *pod) warn(reason, message string) { p.event("", corev1.EventTypeWarning, reason, message) }

func (c *container) warn(reason, message string) {
	c.pod.event(c.fieldPath(), corev1.EventTypeWarning, reason, message)
}

func (c *container) note(reason, message string) {
	c.pod.event(c.fieldPath(), corev1.EventTypeNormal, reason, message)
}

func (c *container) fieldPath() string {
	list := "containers"
	switch c.role {
	case initRole, sidecarRole:
		list = "initContainers"
	case ephemeralRole:
		list = "ephemeralContainers"
	}
	return "spec." + list + "{" + c.name + "}"
}
