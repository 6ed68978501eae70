package backend

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"time"

	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// Runtime acts on the containers of a simulated node. It takes a container's whole ID.
type Runtime interface {
	// Containers has the newest first.
	Containers() []Container
	// ContainerLog writes the last lines of a log. If follow is set, it goes on until the container or ctx ends.
	ContainerLog(ctx context.Context, id string, lines int, follow bool, to io.Writer) error
	// StopContainer ends a container. The kubelet starts it again if its pod's restart policy says so.
	StopContainer(id string) error
	// Exec runs a command in a container, for somebody on the host, and returns its status.
	Exec(ctx context.Context, id string, argv []string, streams shell.Streams, byOperator bool) (int, error)
	// PruneImages deletes the images that no container uses, and names them.
	PruneImages() []string
}

// Container is a container as its node's runtime sees it.
type Container struct {
	ID, Name, Image string
	// State is Running or Exited.
	State    string
	Restarts int
	Started  time.Time
	// Native is true of a real program of the control plane. Each of those logs to its standard error.
	Native  bool
	Sandbox Sandbox
}

// Sandbox is a pod as its node's runtime sees it.
type Sandbox struct {
	ID, UID, Namespace, Name string
	Labels                   map[string]string
	Created                  time.Time
	// IP is empty for a pod that has no address of its own.
	IP string
	// Ready is false once the pod has ended.
	Ready, Static bool
}

// SandboxID is the runtime's ID of a pod.
func SandboxID(namespace, pod string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(namespace+"/"+pod)))
}

// Network is the virtual network.
type Network interface {
	// RemoveFirewall reports whether there was such a rule.
	RemoveFirewall(name string) bool
	Firewalls() []Firewall
}

// Firewall blocks connections. It is matched against each new connection, so it outlives the pods behind it.
type Firewall struct {
	Name     string
	From, To Peer
	// Ports are the destination's. None means all.
	Ports []uint16
	// Reject refuses a connection at once. Otherwise its packets are dropped.
	Reject bool
}

// Peer is one end of a connection. Every field that is set has to match, so the zero Peer matches anything.
type Peer struct {
	APIServer bool
	// Node matches the node and its pods.
	Node string
	// Namespace and Selector, a label selector, match pods.
	Namespace, Selector string
	CIDR                string
}
