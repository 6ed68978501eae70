package backend

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"
)

// Simulated is what the tools on a host can also do when the cluster's nodes are simulated.
type Simulated interface {
	Machines
	ControlPlane
}

// Machines acts on the containers of nodes, by the nodes' names.
type Machines interface {
	Containers(node string) []Container
	ContainerLog(node, id string) ([]byte, error)
	// StopContainer ends a container. The kubelet starts it again if its pod's restart policy says so.
	StopContainer(node, id string) error
	// PruneImages deletes the images that no container uses, and names them.
	PruneImages(node string) []string
}

// Container is a container as its node's runtime sees it.
type Container struct {
	ID, Namespace, Pod, Name, Image string
	// State is Running or Exited.
	State    string
	Restarts int
	Started  time.Time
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

// ControlPlane acts on kube-apiserver, kube-controller-manager and kube-scheduler.
type ControlPlane interface {
	// ControlPlaneFiles are the components' keys, certificates and manifests, at kubeadm's paths.
	ControlPlaneFiles() []File
	// SetComponent starts or stops a component. A component reads its files as it starts.
	SetComponent(ctx context.Context, name string, running bool) error
	ComponentRunning(name string) bool
	ComponentLog(name string) []byte
	// Certificates lists what RenewCertificate takes, by kubeadm's names.
	Certificates() []Certificate
	// RenewCertificate issues a certificate anew. The zero time is a year from now.
	RenewCertificate(name string, expires time.Time) error
}

// File is a file of the control plane. As with a static pod, writing a manifest restarts its component, and removing it stops it.
type File struct {
	Path   string
	Read   func() ([]byte, error)
	Write  func([]byte) error
	Remove func() error
}

// Certificate is one row of kubeadm certs check-expiration.
type Certificate struct {
	Name, Authority string
	// Expires is zero if the certificate cannot be read.
	Expires time.Time
}
