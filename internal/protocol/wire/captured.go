package wire

import "time"

const (
	// CapturedNode is a label and a taint of the nodes that stand for a capture's. Its pods select the one and tolerate the other,
	// so the capture's pods and the scenario's never compete for a node.
	CapturedNode = "relapse.invalid/captured"
	// NodeNetwork has the addresses of the simulated nodes and of the API server.
	NodeNetwork = "10.0.0.0/24"
	// NoHistory is a field manager. The linked API server keeps no managedFields for an object that is created under it.
	NoHistory = "relapse-capture"
)

// Resync is the period that makes controller-manager retry a stalled ReplicaSet, whose own backoff grows to minutes.
// Each resync goes over every object, so the period grows with a capture, and the work in a second stays the same.
func (l Local) Resync() time.Duration {
	const podsPerSecond = 500
	return time.Duration(1+l.Pods/podsPerSecond) * time.Second
}
