// Package kind is the backend with real kubelets, containers and packets.
package kind

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/kind/pkg/cluster"
	"sigs.k8s.io/kind/pkg/cluster/nodes"
	"sigs.k8s.io/kind/pkg/cmd"
	"sigs.k8s.io/kind/pkg/exec"

	"github.com/relapse-harness/relapse/internal/client/engine"
	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/relay"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/backend"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
	"github.com/relapse-harness/relapse/sim/internal/cluster/users"
)

// underlayMTU carries a full pod packet inside VXLAN.
const underlayMTU = 1600

// Cluster is one kind cluster, on a network of its own.
type Cluster struct {
	backend.Config
	engine      engine.Engine
	image, name string
	provider    *cluster.Provider
	// host is the address at which nodes and pods reach this machine.
	host string
	// inVM is true if the engine runs in a VM, which passes connections to host on to this machine's loopback.
	inVM bool
	// nodes has the control plane first.
	nodes []*node
	users *users.Users

	portsMu sync.Mutex
	// ports are those of host that the nodes may reach. None can be added once they are firewalled.
	ports      []string
	firewalled bool

	// creating is held while kind creates the cluster, which cannot be cancelled.
	creating sync.Mutex
	closed   atomic.Bool
}

// New makes the cluster's network, and checks that this machine and its engine can run the cluster. After an error nothing is left.
func New(ctx context.Context, config backend.Config, e engine.Engine, image string) (*Cluster, error) {
	c := &Cluster{Config: config, engine: e, image: image, name: "relapse-" + strings.ToLower(rand.Text()[:6])}
	log := cmd.NewLogger()
	settable, ok := log.(interface{ SetWriter(io.Writer) })
	if ok {
		settable.SetWriter(c.Log("kind"))
	}
	c.provider = e.Provider(cluster.ProviderWithLogger(log))
	info, err := e.Describe(ctx)
	if err != nil {
		return nil, fmt.Errorf("ask %s where it runs: %w", e, err)
	}
	c.inVM = info.InVM
	if err := c.findSiteImages(ctx); err != nil {
		return nil, err
	}
	if err := os.Setenv("KIND_EXPERIMENTAL_"+strings.ToUpper(string(e))+"_NETWORK", c.name); err != nil {
		return nil, err
	}
	gateway, err := e.CreateNetwork(ctx, c.name, c.Dir, underlayMTU)
	if err == nil {
		c.host, err = c.preflight(ctx, gateway)
	}
	if err != nil {
		// If the network cannot be removed now, relapse clean finds it by its label.
		_, _ = e.Run(context.WithoutCancel(ctx), "network", "rm", c.name)
		return nil, err
	}
	return c, nil
}

// Host is the name or address at which the nodes reach etcd.
func (c *Cluster) Host() string { return c.host }

// Pace is how much longer than on the embedded backend a pod takes to start.
func (*Cluster) Pace() int { return 4 }

// Timers are the production settings that this backend shortens.
func (*Cluster) Timers() []wire.Timer {
	return []wire.Timer{
		{Name: "kube-controller-manager min-resync-period", Value: "5s", Production: "12h0m0s"},
		{Name: "kube-controller-manager pvclaimbinder-sync-period", Value: "1s", Production: "15s"},
		{Name: "kube-controller-manager node-monitor-grace-period", Value: "10s", Production: "50s"},
		{Name: "kube-controller-manager namespace-sync-period", Value: "5s", Production: "5m0s"},
		{Name: "kube-apiserver etcd-compaction-interval", Value: "20s", Production: "5m0s"},
		{Name: "kubelet nodeLeaseDurationSeconds", Value: "8s", Production: "40s"},
		{Name: "kube-proxy minSyncPeriod", Value: "100ms", Production: "1s"},
	}
}

// Nodes have the same names as on the embedded backend.
func (c *Cluster) Nodes() (controlPlane string, workers []string) {
	for i := range c.Workers {
		workers = append(workers, "worker-"+strconv.Itoa(i))
	}
	return wire.ControlPlaneName(0), workers
}

// Start creates the cluster, wires its pod network and loads the programs.
func (c *Cluster) Start(ctx context.Context, store format.Etcd, admin *rest.Config) error {
	if err := c.create(ctx, store); err != nil {
		return err
	}
	archive := sync.OnceValues(func() ([]byte, error) { return imageArchive(c.nodes[0]) })
	var group errgroup.Group
	group.Go(func() error {
		err := c.onEachNode(func(_ int, n *node) error { return loadPrograms(n, archive) })
		if err != nil {
			return fmt.Errorf("load relapse's images: %w", err)
		}
		return c.loadSiteImages(ctx)
	})
	group.Go(func() error { return c.install(ctx, admin) })
	if err := group.Wait(); err != nil {
		return errors.Join(err, inotifyShortage())
	}
	return c.awaitNodes(ctx, admin)
}

// install has a node's network ready before its kubelet starts, which would look for it again only after 5 seconds.
func (c *Cluster) install(ctx context.Context, admin *rest.Config) error {
	err := c.onEachNode(func(i int, n *node) error {
		if err := errors.Join(c.prepare(n), c.wire(i)); err != nil {
			return fmt.Errorf("prepare the node: %w", err)
		}
		if i > 0 {
			return nil
		}
		return c.kubeadm(n, initScript)
	})
	if err != nil {
		return err
	}
	var group errgroup.Group
	for _, worker := range c.nodes[1:] {
		group.Go(func() error { return c.join(ctx, worker, admin) })
	}
	group.Go(func() error { return c.kubeadm(c.nodes[0], storageScript) })
	group.Go(c.raiseFirewall)
	group.Go(func() error { return c.startUsers(ctx, admin) })
	return group.Wait()
}

// NodeAddress is a node's address on the engine's network.
func (c *Cluster) NodeAddress(index int) string { return c.nodes[index].address }

func (c *Cluster) addresses() (addresses []string) {
	for _, n := range c.nodes {
		addresses = append(addresses, n.address)
	}
	return addresses
}

func (c *Cluster) onEachNode(do func(index int, n *node) error) error {
	var group errgroup.Group
	for i, n := range c.nodes {
		group.Go(func() error { return do(i, n) })
	}
	return group.Wait()
}

// create starts the containers, and the agent in each.
func (c *Cluster) create(ctx context.Context, store format.Etcd) error {
	c.creating.Lock()
	defer c.creating.Unlock()
	if c.closed.Load() {
		return net.ErrClosed
	}
	var endpoints []string
	for _, endpoint := range store.Endpoints {
		endpoints = append(endpoints, "https://"+c.passOn(strings.TrimPrefix(endpoint, "https://")))
	}
	if err := c.share(store); err != nil {
		return fmt.Errorf("write the files that the nodes mount: %w", err)
	}
	err := c.provider.Create(c.name, cluster.CreateWithV1Alpha4Config(c.config(endpoints)), cluster.CreateWithNodeImage(c.image),
		cluster.CreateWithStopBeforeSettingUpKubernetes(true), cluster.CreateWithRetain(true))
	if failed := exec.RunErrorForError(err); failed != nil {
		fmt.Fprintf(c.Log("kind"), "%s\n%s\n", failed.PrettyCommand(), failed.Output)
		err = fmt.Errorf("%s: %s; see kind.log", strings.SplitN(err.Error(), ":", 2)[0], text.LastLine(string(failed.Output)))
	}
	if err != nil {
		return errors.Join(err, inotifyShortage())
	}
	containers, err := c.provider.ListNodes(c.name)
	if err != nil {
		return fmt.Errorf("list the nodes: %w", err)
	}
	controlPlane, workers := c.Nodes()
	names := append([]string{controlPlane}, workers...)
	if len(containers) != len(names) {
		return fmt.Errorf("%s lists %d of the %d nodes", c.engine, len(containers), len(names))
	}
	// Theirs end in control-plane, worker, worker2 and so on.
	slices.SortFunc(containers, func(a, b nodes.Node) int { return strings.Compare(a.String(), b.String()) })
	for i, container := range containers {
		c.nodes = append(c.nodes, &node{container: container, name: names[i]})
	}
	return c.onEachNode(func(_ int, n *node) (err error) {
		if n.address, _, err = n.container.IP(); err != nil {
			return fmt.Errorf("find the address of node %s: %w", n, err)
		}
		if err := c.startAgent(ctx, n); err != nil {
			return fmt.Errorf("start the agent on node %s: %w", n, err)
		}
		return nil
	})
}

// awaitNodes also waits for kube-proxy, without which no pod reaches the API server.
func (c *Cluster) awaitNodes(ctx context.Context, admin *rest.Config) error {
	api, err := kube.Client(admin)
	if err != nil {
		return err
	}
	for i, node := range c.nodes {
		// The control plane takes pods as on the embedded backend, and a kubelet may not give itself a role.
		patch := `{"spec":{"taints":null}}`
		if i > 0 {
			patch = `{"metadata":{"labels":{"node-role.kubernetes.io/worker":""}}}`
		}
		err := kube.Await(ctx, api, &corev1.NodeList{}, func(ctx context.Context) error {
			var n corev1.Node
			if err := api.Get(ctx, client.ObjectKey{Name: node.String()}, &n); err != nil {
				return err
			}
			if !kube.NodeReady(&n) || i > 0 && len(n.Spec.Taints) > 0 {
				return fmt.Errorf("node %s is not ready", node)
			}
			return api.Patch(ctx, &n, client.RawPatch(types.MergePatchType, []byte(patch)))
		})
		if err == nil {
			_, err = shell(node, "until iptables-save -t nat | grep -q "+network.APIServerIP+"/32; do sleep 0.1; done")
		}
		if err != nil {
			return fmt.Errorf("wait for node %s: %w", node, err)
		}
	}
	return forgetJoining(ctx, api)
}

// Expose listens on loopback, behind a relay on the network's gateway.
func (c *Cluster) Expose(netip.AddrPort) (net.Listener, string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, "", err
	}
	return l, c.passOn(l.Addr().String()), nil
}

// passOn passes the gateway's port on to the same port on loopback. TLS, and so the demand for the run's credentials, is end to end.
func (c *Cluster) passOn(loopback string) string {
	_, port, _ := net.SplitHostPort(loopback)
	address := net.JoinHostPort(c.host, port)
	c.portsMu.Lock()
	defer c.portsMu.Unlock()
	if c.firewalled {
		panic("a port was opened to the nodes after their firewall was raised")
	}
	c.ports = append(c.ports, port)
	if c.inVM {
		return address
	}
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
		defer cancel()
		l, err := listenOnGateway(ctx, address)
		if err != nil {
			c.Crash(fmt.Errorf("the kind network's gateway is not an address of this machine, as with a remote engine: %w", err))
			return
		}
		relay.To(l, loopback)
	}()
	return address
}

// listenOnGateway waits for the gateway's interface, which Podman creates only when the first container joins.
func listenOnGateway(ctx context.Context, address string) (l net.Listener, err error) {
	err = poll.Until(ctx, func(context.Context) (err error) {
		l, err = net.Listen("tcp", address)
		return err
	})
	return l, err
}

// SetKubelet starts or stops a worker's kubelet.
func (c *Cluster) SetKubelet(_ context.Context, worker int, running bool) error {
	verb := "stop"
	if running {
		verb = "start"
	}
	_, err := shell(c.nodes[1+worker], "systemctl "+verb+" kubelet")
	return err
}

// KubeletLog reads the end of a worker's kubelet log.
func (c *Cluster) KubeletLog(worker int) ([]byte, error) {
	return shell(c.nodes[1+worker], "journalctl --no-pager --unit kubelet --lines 500")
}

// ControllerLog reads the logs that the kubelet has kept of its containers.
func (c *Cluster) ControllerLog() ([]byte, error) {
	return shell(c.nodes[0], "tail -qn 500 /var/log/pods/kube-system_kube-controller-manager-*/*/*.log | cut -d ' ' -f 4-")
}

// Close saves the nodes' logs and removes the cluster.
func (c *Cluster) Close() error {
	if c.closed.Swap(true) {
		return nil
	}
	ctx := context.Background()
	// Killing its nodes is the only way to end a creation early.
	for !c.creating.TryLock() {
		c.engine.KillNodes(ctx, c.name)
		poll.Pause(ctx, 200*time.Millisecond)
	}
	c.saveLogs()
	return c.engine.Remove(ctx, c.name)
}
