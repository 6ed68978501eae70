package wire

const (
	// CapturedNode is a label and a taint of the nodes that stand for a capture's. Its pods select the one and tolerate the other,
	// so the capture's pods and the scenario's never compete for a node.
	CapturedNode = "relapse.invalid/captured"
	// NodeNetwork has the addresses of the simulated nodes and of the API server.
	NodeNetwork = "10.0.0.0/24"
)
