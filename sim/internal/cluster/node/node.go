// Package node simulates kubelets. A pod whose image is a known program really
// runs it, in process and on the virtual network; any other image idles.
package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/tailbuf"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

const heartbeat = 10 * time.Second

// Config is what the nodes of a cluster share.
type Config struct {
	Client    kubernetes.Interface
	Informers informers.SharedInformerFactory
	Network   *network.Network
	CA        *pki.CA
	Version   string
	Images    []program.Image
	// PodLog gets a copy of what every container prints.
	PodLog io.Writer
}

// Node is one machine with its kubelet.
type Node struct {
	Config
	name   string
	index  int
	labels labels.Set
	log    *slog.Logger
	recent *tailbuf.Buffer
	ctx    context.Context

	mu         sync.Mutex
	stopped    bool
	sandboxErr error
	pods       map[types.UID]*pod
	lastHost   byte
}

// Start registers the node and runs its pods until ctx ends. Index 0 is the control plane.
func Start(ctx context.Context, config Config, name string, index int, log io.Writer) (*Node, error) {
	recent := tailbuf.New(64 << 10)
	log = io.MultiWriter(log, recent)
	n := &Node{
		recent: recent,
		Config: config, name: name, index: index, ctx: ctx, pods: map[types.UID]*pod{},
		log:    slog.New(slog.NewTextHandler(log, nil)),
		labels: labels.Set{corev1.LabelHostname: name, corev1.LabelOSStable: "linux", "node-role.kubernetes.io/worker": ""},
	}
	if index == 0 {
		delete(n.labels, "node-role.kubernetes.io/worker")
		n.labels["node-role.kubernetes.io/control-plane"] = ""
	}
	if err := n.serveLogs(); err != nil {
		return nil, err
	}
	if err := n.report(); err != nil {
		return nil, fmt.Errorf("register node %s: %w", name, err)
	}
	go n.beat()
	_, err := config.Informers.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { n.podChanged(obj, false) },
		UpdateFunc: func(_, obj any) { n.podChanged(obj, false) },
		DeleteFunc: func(obj any) { n.podChanged(obj, true) },
	})
	return n, err
}

// IP is the address of the node with this index.
func IP(index int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, 0, byte(10 + index)}) }

// Log is the end of the kubelet's log.
func (n *Node) Log() []byte { return []byte(n.recent.String()) }

// SetKubelet starts or stops the kubelet. Containers keep running without it.
func (n *Node) SetKubelet(running bool) error {
	n.mu.Lock()
	n.stopped = !running
	n.mu.Unlock()
	n.log.Info("kubelet", "running", running)
	n.wakePods()
	return poll.Within(n.ctx, heartbeat, func(context.Context) error { return n.report() })
}

// SetSandboxError makes the node's network plugin refuse new pods, or work again with nil.
func (n *Node) SetSandboxError(err error) {
	n.mu.Lock()
	n.sandboxErr = err
	n.mu.Unlock()
	n.wakePods()
}

func (n *Node) running() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return !n.stopped
}

func (n *Node) wakePods() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, p := range n.pods {
		p.wake()
	}
}

func (n *Node) beat() {
	leases := n.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	for poll.Pause(n.ctx, heartbeat) {
		if !n.running() {
			continue
		}
		lease := &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: n.name},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: &n.name, RenewTime: new(metav1.NowMicro())},
		}
		old, err := leases.Get(n.ctx, n.name, metav1.GetOptions{})
		if err == nil {
			lease.ResourceVersion = old.ResourceVersion
			_, err = leases.Update(n.ctx, lease, metav1.UpdateOptions{})
		} else {
			_, err = leases.Create(n.ctx, lease, metav1.CreateOptions{})
		}
		if err := errors.Join(err, n.report()); err != nil {
			n.log.Error("heartbeat", "error", err)
		}
	}
}

// report registers the node if need be and posts its status.
func (n *Node) report() error {
	ready := corev1.NodeCondition{
		Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", Message: "kubelet is posting ready status",
		LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
	}
	if !n.running() {
		ready.Status, ready.Reason, ready.Message = corev1.ConditionFalse, "KubeletNotReady", "node is shutting down"
	}
	capacity := corev1.ResourceList{"cpu": resource.MustParse("16"), "memory": resource.MustParse("64Gi"), "pods": resource.MustParse("250")}
	status := corev1.NodeStatus{
		Capacity: capacity, Allocatable: capacity, Conditions: []corev1.NodeCondition{ready},
		Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: IP(n.index).String()}},
		DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: kubeletPort}},
		NodeInfo:        corev1.NodeSystemInfo{KubeletVersion: n.Version, OperatingSystem: "linux", OSImage: "simulated", ContainerRuntimeVersion: "simulated"},
	}
	nodes := n.Client.CoreV1().Nodes()
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := nodes.Get(n.ctx, n.name, metav1.GetOptions{})
		if client.IgnoreNotFound(err) != nil {
			return err
		} else if err != nil {
			_, err = nodes.Create(n.ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.name, Labels: n.labels}, Status: status}, metav1.CreateOptions{})
			return err
		}
		for _, old := range node.Status.Conditions {
			if old.Type == ready.Type && old.Status == ready.Status {
				status.Conditions[0].LastTransitionTime = old.LastTransitionTime
			}
		}
		node.Status = status
		_, err = nodes.UpdateStatus(n.ctx, node, metav1.UpdateOptions{})
		return err
	})
}

func (n *Node) podChanged(obj any, deleted bool) {
	if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		obj = tombstone.Obj
	}
	spec, ok := obj.(*corev1.Pod)
	if !ok || spec.Spec.NodeName != n.name {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	p := n.pods[spec.UID]
	switch {
	case deleted && p != nil:
		p.remove()
		delete(n.pods, spec.UID)
	case !deleted && p == nil:
		n.pods[spec.UID] = startPod(n, spec)
	case !deleted:
		p.latest.Store(spec)
		p.wake()
	}
}

// sandbox gives a pod its place in the network.
func (n *Node) sandbox(p *pod) (network.Place, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if p.latest.Load().Spec.HostNetwork {
		return network.Place{IP: IP(n.index)}, nil
	}
	if n.sandboxErr != nil {
		return network.Place{}, n.sandboxErr
	}
	taken := map[netip.Addr]bool{}
	for _, other := range n.pods {
		taken[other.address] = true
	}
	for range 253 {
		n.lastHost = n.lastHost%253 + 1
		if ip := netip.AddrFrom4([4]byte{10, 244, byte(n.index), n.lastHost + 1}); !taken[ip] {
			p.address = ip
			return network.Place{Node: n.name, IP: ip}, nil
		}
	}
	return network.Place{}, errors.New("no IP addresses available in range set")
}
