// Package embedded is the backend that needs nothing installed: the real control
// plane in two child processes, with simulated nodes on a virtual network.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/backend"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
	"github.com/relapse-harness/relapse/sim/internal/cluster/node"
	"github.com/relapse-harness/relapse/sim/internal/programs/images"
	"github.com/relapse-harness/relapse/sim/internal/systems/nsx"
)

// Timers are the production settings that this backend shortens.
func (*Cluster) Timers() []wire.Timer {
	return []wire.Timer{
		{Name: "kube-controller-manager min-resync-period", Value: resync, Production: "12h0m0s"},
		{Name: "kube-controller-manager pvclaimbinder-sync-period", Value: resync, Production: "15s"},
		{Name: "kube-controller-manager namespace-sync-period", Value: resync, Production: "5m0s"},
		{Name: "kube-apiserver etcd-compaction-interval", Value: compaction, Production: "5m0s"},
		{Name: "kubelet crash-loop backoff", Value: node.RestartDelay.String(), Production: "10s to 5m0s"},
	}
}

// Cluster is the embedded backend.
type Cluster struct {
	backend.Config
	network *network.Network
	// services is set before any pod can dial.
	services func(netip.AddrPort) (netip.AddrPort, bool)
	nodes    []*node.Node
	*plane
}

// New starts nothing yet.
func New(config backend.Config) *Cluster {
	c := &Cluster{Config: config, plane: newPlane(config)}
	c.network = network.New(func(addr netip.AddrPort) (netip.AddrPort, bool) { return c.services(addr) })
	return c
}

func (c *Cluster) address() netip.AddrPort {
	return netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), uint16(c.Port))
}

// Host is loopback, since the API server is on this machine.
func (*Cluster) Host() string { return "127.0.0.1" }

// Pace is the unit that other backends are measured in.
func (*Cluster) Pace() int { return 1 }

// Close has nothing to do: the children end with this process.
func (*Cluster) Close() error { return nil }

// KubeletLog reads a worker's log.
func (c *Cluster) KubeletLog(worker int) ([]byte, error) { return c.nodes[1+worker].Log(), nil }

// ControllerLog has the scheduler's lines too, since they share a process.
func (c *Cluster) ControllerLog() ([]byte, error) { return c.ComponentLog(self.ControllerManager), nil }

// CutOff acts on the egress proxy.
func (c *Cluster) CutOff(address netip.Addr) error { c.network.CutOff(address); return nil }

// Nodes names the nodes.
func (c *Cluster) Nodes() (controlPlane string, workers []string) {
	for i := range c.Workers {
		workers = append(workers, "worker-"+strconv.Itoa(i))
	}
	return "control-plane", workers
}

// Start brings up the control plane and the nodes.
func (c *Cluster) Start(ctx context.Context, store format.Etcd) error {
	config, err := kube.Config(c.Kubeconfig)
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	factory := informers.NewSharedInformerFactory(client, 0)
	c.services = network.Services(factory)
	if err := c.connectAPIServer(); err != nil {
		return fmt.Errorf("connect the API server to the pod network: %w", err)
	}
	if err := c.plane.start(store); err != nil {
		return fmt.Errorf("start the control plane: %w", err)
	}
	ready := func(path string) error {
		return poll.Until(ctx, func(ctx context.Context) error { return client.RESTClient().Get().AbsPath(path).Do(ctx).Error() })
	}
	if err := ready("/api/v1/namespaces/" + corev1.NamespaceNodeLease); err != nil {
		return err
	}
	if err := c.startNodes(ctx, client, factory); err != nil {
		return err
	}
	factory.Start(ctx.Done())
	if err := ready("/readyz"); err != nil {
		return err
	}
	defer c.plane.booted.Store(true)
	// A node loses its not-ready taint once controller-manager is at work.
	return poll.Until(ctx, func(ctx context.Context) error {
		nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		if err == nil && slices.ContainsFunc(nodes.Items, func(n corev1.Node) bool { return len(n.Spec.Taints) > 0 }) {
			return errors.New("a node is still tainted")
		}
		return err
	})
}

// connectAPIServer joins the API server to the virtual network, in both directions.
func (c *Cluster) connectAPIServer() error {
	controlPlane, _ := c.Nodes()
	l, err := net.Listen("unix", self.EgressSocket)
	if err != nil {
		return err
	}
	place := network.Place{Node: controlPlane, IP: netip.MustParseAddr(network.APIServerIP)}
	proxy := &http.Server{Handler: c.network.Egress(place), ReadHeaderTimeout: time.Minute}
	go func() { c.Crash(fmt.Errorf("egress proxy: %w", proxy.Serve(l))) }()
	return c.network.Forward(place, 443, c.address())
}

func (c *Cluster) startNodes(ctx context.Context, client *kubernetes.Clientset, factory informers.SharedInformerFactory) error {
	version, err := client.Discovery().ServerVersion()
	if err != nil {
		return err
	}
	config := node.Config{
		Client: client, Informers: factory, Network: c.network, CA: c.CA, Images: images.All(), PodLog: c.Log("pods"),
		Version: version.GitVersion,
	}
	controlPlane, workers := c.Nodes()
	c.nodes = make([]*node.Node, 1+len(workers))
	var group errgroup.Group
	for i, name := range append([]string{controlPlane}, workers...) {
		group.Go(func() (err error) {
			c.nodes[i], err = node.Start(ctx, config, name, i, c.Log("kubelet-"+name))
			return err
		})
	}
	return group.Wait()
}

// Expose listens at the address itself, in the virtual network.
func (c *Cluster) Expose(address netip.AddrPort) (net.Listener, string, error) {
	l, err := c.network.Listen(network.Place{IP: address.Addr()}, address.Port())
	return l, address.String(), err
}

// SetKubelet starts or stops a worker's kubelet.
func (c *Cluster) SetKubelet(_ context.Context, worker int, running bool) error {
	return c.nodes[1+worker].SetKubelet(running)
}

// SetOverlay makes the virtual network obey NSX.
func (c *Cluster) SetOverlay(o nsx.Overlay) {
	c.network.SetOverlayMTU(o.MTU)
	for worker, err := range o.Sandbox {
		c.nodes[1+worker].SetSandboxError(err)
	}
}
