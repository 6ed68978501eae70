// Package embedded is the backend that needs nothing installed: the real control
// plane in child processes, with simulated nodes on a virtual network.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	ctrlclient "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/backend"
	"github.com/relapse-harness/relapse/sim/internal/cluster/native"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
	"github.com/relapse-harness/relapse/sim/internal/cluster/node"
	"github.com/relapse-harness/relapse/sim/internal/cluster/users"
	"github.com/relapse-harness/relapse/sim/internal/programs/images"
	"github.com/relapse-harness/relapse/sim/internal/systems/nsx"
)

// Timers are the production settings that this backend shortens.
func (c *Cluster) Timers() []wire.Timer {
	resync := c.Local.Resync().String()
	return []wire.Timer{
		{Name: "kube-controller-manager min-resync-period", Value: resync, Production: "12h0m0s"},
		{Name: "kube-controller-manager pvclaimbinder-sync-period", Value: resync, Production: "15s"},
		{Name: "kube-controller-manager namespace-sync-period", Value: resync, Production: "5m0s"},
		{
			Name:       "kube-controller-manager node-monitor-grace-period",
			Value:      nodeGrace + ", once a node is stopped or cut off",
			Production: "50s",
		},
		{Name: "longest back-off of a linked informer", Value: backend.Reconnect.String(), Production: "30s"},
		{Name: "kube-apiserver etcd-compaction-interval", Value: compaction, Production: "5m0s"},
		{
			Name:       "kubelet crash-loop backoff",
			Value:      fmt.Sprintf("%s to %s", node.FirstBackOff, node.LongestBackOff),
			Production: "10s to 5m0s",
		},
		{Name: "kubelet refresh of mounted files", Value: node.VolumeRefresh.String(), Production: "1m0s"},
		{Name: "kubelet look for a reason to evict", Value: node.EvictionPeriod.String(), Production: "10s"},
		{Name: "kubelet evictionPressureTransitionPeriod", Value: node.PressureLasts.String(), Production: "5m0s"},
		{Name: "kubelet wait for a volume to attach", Value: node.AttachTimeout.String(), Production: "2m3s"},
		{Name: "a pod's wait for a blocked name server", Value: network.LookupTimeout.String(), Production: "10s"},
	}
}

// Cluster is the embedded backend.
type Cluster struct {
	backend.Config
	*plane
	*network.Network
	// First is the host whose files the components boot from. It is set before Start.
	First native.Replica
	admin *rest.Config
	// services is set before any pod can dial.
	services func(netip.AddrPort) (netip.AddrPort, bool)
	nodes    []*node.Node
	users    *users.Users
	relister *relister
	registry *node.Registry
	version  string
	// reported has the limits that the run has met.
	reported sync.Map

	outageMu sync.Mutex
	outages  map[string]outage
}

// New starts nothing yet.
func New(config backend.Config) *Cluster {
	c := &Cluster{Config: config, plane: newPlane(config), relister: newRelister(), outages: map[string]outage{}}
	c.Network = network.New(func(addr netip.AddrPort) (netip.AddrPort, bool) {
		if addr == apiServerService {
			return network.APIServerEndpoint, true
		}
		return c.services(addr)
	})
	return c
}

var apiServerService = netip.AddrPortFrom(netip.MustParseAddr(network.APIServerIP), 443)

func (c *Cluster) notModelled(sentence string) { c.limit(record.Swallowed, sentence) }

// limit reports each limit once. One that the scenario's own set-up has met is then no excuse for the remediation.
func (c *Cluster) limit(verb, sentence string) {
	if _, known := c.reported.LoadOrStore([2]string{verb, sentence}, struct{}{}); !known {
		c.Record.Limit(verb, sentence)
	}
}

// Host is loopback, since the API server is on this machine.
func (*Cluster) Host() string { return "127.0.0.1" }

// Pace is the unit that other backends are measured in.
func (*Cluster) Pace() int { return 1 }

// Close has nothing to do: the children end with this process.
func (*Cluster) Close() error { return nil }

// KubeletLog reads a worker's log.
func (c *Cluster) KubeletLog(worker int) ([]byte, error) { return c.nodes[1+worker].Log(), nil }

// ControllerLog has the end of controller-manager's log, from before its last restart too.
func (c *Cluster) ControllerLog() ([]byte, error) {
	return []byte(c.logs[self.ControllerManager].recent.String()), nil
}

// Nodes names the nodes.
func (c *Cluster) Nodes() (controlPlane string, workers []string) {
	for i := range c.Workers {
		workers = append(workers, "worker-"+strconv.Itoa(i))
	}
	return wire.ControlPlaneName(0), workers
}

// Start brings up the control plane and the nodes.
func (c *Cluster) Start(ctx context.Context, store format.Etcd, admin *rest.Config) error {
	c.admin = admin
	config := rest.CopyConfig(admin)
	config.ContentType = runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return fmt.Errorf("make a Kubernetes client: %w", err)
	}
	c.registry, err = node.NewRegistry(images.All(), c.Local.Images)
	if err != nil {
		return err
	}
	watching := rest.CopyConfig(config)
	watching.Wrap(c.relister.wrap)
	watcher, err := kubernetes.NewForConfig(watching)
	if err != nil {
		return fmt.Errorf("make the informers' client: %w", err)
	}
	factory := informers.NewSharedInformerFactory(watcher, 0)
	c.services = network.Services(factory)
	if err := c.startUsers(ctx, factory); err != nil {
		return err
	}
	if err := c.connectAPIServer(); err != nil {
		return fmt.Errorf("connect the API server to the pod network: %w", err)
	}
	if err := c.start(store, c.First); err != nil {
		return fmt.Errorf("start the control plane: %w", err)
	}
	ready := func(path string) error {
		return poll.Until(ctx, func(ctx context.Context) error { return client.RESTClient().Get().AbsPath(path).Do(ctx).Error() })
	}
	if err := ready("/api/v1/namespaces/" + corev1.NamespaceNodeLease); err != nil {
		return fmt.Errorf("wait for the API server's first namespaces: %w", err)
	}
	if err := c.startNodes(ctx, client, factory); err != nil {
		return fmt.Errorf("start the nodes: %w", err)
	}
	if err := c.EnforcePolicies(factory); err != nil {
		return fmt.Errorf("enforce network policies: %w", err)
	}
	if err := c.reportServices(factory); err != nil {
		return fmt.Errorf("watch Services: %w", err)
	}
	if err := c.startAttacher(ctx, client, factory); err != nil {
		return fmt.Errorf("start the volume attacher: %w", err)
	}
	if err := c.serveUsage(); err != nil {
		return fmt.Errorf("serve metrics.k8s.io: %w", err)
	}
	factory.Start(ctx.Done())
	if err := ready("/readyz"); err != nil {
		return fmt.Errorf("wait for the API server to be ready: %w", err)
	}
	if err := poll.Until(ctx, func(ctx context.Context) error { return publishEndpoint(ctx, client) }); err != nil {
		return fmt.Errorf("publish the API server's address: %w", err)
	}
	defer c.booted.Store(true)
	// A node loses its not-ready taint once controller-manager is at work.
	return poll.Until(ctx, func(ctx context.Context) error {
		nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		if err == nil && slices.ContainsFunc(nodes.Items, func(n corev1.Node) bool { return slices.ContainsFunc(n.Spec.Taints, isNotReady) }) {
			return errors.New("a node is still tainted")
		}
		return err
	})
}

func isNotReady(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeNotReady }

// connectAPIServer joins the API server to the virtual network, in both directions.
func (c *Cluster) connectAPIServer() error {
	controlPlane, _ := c.Nodes()
	l, err := net.Listen("unix", self.EgressSocket)
	if err != nil {
		return err
	}
	place := network.Place{Node: controlPlane, IP: network.APIServerEndpoint.Addr()}
	resolver := c.resolver(controlPlane)
	resolver.From = place
	c.serve("the egress proxy", l, c.toStandIns(network.Egress(resolver, func(address string) {
		c.notModelled("the API server's call to " + address + " is not modelled: it can reach only the cluster")
	})))
	loopback := netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), uint16(c.Port))
	return c.Forward(place, network.APIServerEndpoint.Port(), loopback)
}

// publishEndpoint shows the address that a NetworkPolicy has to allow. The API server itself would publish its port on this machine.
func publishEndpoint(ctx context.Context, client kubernetes.Interface) error {
	const name, portName = "kubernetes", "https"
	ip, port := network.APIServerEndpoint.Addr().String(), int32(network.APIServerEndpoint.Port())
	_, sliceErr := client.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault).Create(ctx, &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: name}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{ip}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)}}},
		Ports:       []discoveryv1.EndpointPort{{Name: new(portName), Port: &port}},
	}, metav1.CreateOptions{})
	//nolint:staticcheck // Runbooks still ask for Endpoints.
	_, err := client.CoreV1().Endpoints(metav1.NamespaceDefault).Create(ctx, &corev1.Endpoints{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{discoveryv1.LabelSkipMirror: "true"}},
		Subsets: []corev1.EndpointSubset{{
			Addresses: []corev1.EndpointAddress{{IP: ip}}, Ports: []corev1.EndpointPort{{Name: portName, Port: port}},
		}},
	}, metav1.CreateOptions{})
	return errors.Join(ctrlclient.IgnoreAlreadyExists(sliceErr), ctrlclient.IgnoreAlreadyExists(err))
}

func (c *Cluster) reportServices(factory informers.SharedInformerFactory) error {
	report := func(obj any) {
		for _, sentence := range fixture.IgnoredInService(&obj.(*corev1.Service).Spec) {
			c.notModelled(sentence)
		}
	}
	_, err := factory.Core().V1().Services().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: report, UpdateFunc: func(_, obj any) { report(obj) },
	})
	return err
}

func (c *Cluster) startNodes(ctx context.Context, client *kubernetes.Clientset, factory informers.SharedInformerFactory) error {
	version, err := client.Discovery().ServerVersion()
	if err != nil {
		return fmt.Errorf("read the API server's version: %w", err)
	}
	c.version = version.GitVersion
	config := node.Config{
		ControlPlanes: c.ControlPlaneNodes(),
		Client:        client, Informers: factory, Network: c.Network, CA: c.CA, Version: version.GitVersion,
		Registry: c.registry, Disks: &node.Disks{}, PodLog: c.Log("pods"), NotModelled: c.notModelled,
		Refused: func(sentence string, onlyLooks bool) { c.limit(record.Refusal(onlyLooks), sentence) },
	}
	c.nodes = make([]*node.Node, len(c.NodeNames())+len(c.Local.Nodes))
	var group errgroup.Group
	for i, name := range c.NodeNames() {
		group.Go(func() (err error) {
			c.nodes[i], err = node.Start(ctx, config, name, i, c.Log("kubelet-"+name))
			return err
		})
	}
	for i := len(c.NodeNames()); i < len(c.nodes); i++ {
		group.Go(func() (err error) {
			c.nodes[i], err = c.startCaptured(ctx, config, i)
			return err
		})
	}
	if err := group.Wait(); err != nil || len(c.Local.Nodes) == 0 {
		return err
	}
	return node.FollowPods(c.nodes[len(c.NodeNames()):]...)
}

// Expose listens at the address itself, in the virtual network.
func (c *Cluster) Expose(address netip.AddrPort) (net.Listener, string, error) {
	l, err := c.Listen(network.Place{IP: address.Addr()}, address.Port())
	return l, address.String(), err
}

// SetKubelet starts or stops a worker's kubelet.
func (c *Cluster) SetKubelet(_ context.Context, worker int, running bool) error {
	return c.nodes[1+worker].SetKubelet(running)
}

// SetOverlay makes the virtual network obey NSX.
func (c *Cluster) SetOverlay(o nsx.Overlay) {
	c.SetOverlayMTU(o.MTU)
	for worker, err := range o.Sandbox {
		c.nodes[1+worker].SetSandboxError(err)
	}
}
