// Package kind is the backend with real kubelets, containers and packets.
package kind

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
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
	"sigs.k8s.io/kind/pkg/cluster/nodeutils"
	"sigs.k8s.io/kind/pkg/cmd"
	"sigs.k8s.io/kind/pkg/exec"

	"github.com/relapse-harness/relapse/internal/client/engine"
	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/relay"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/self"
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
	// binary is the relapse that runs in the nodes.
	binary string
	// host is the address at which nodes and pods reach this machine.
	host string
	// inVM is true if the engine runs in a VM, which passes connections to host on to this machine's loopback.
	inVM  bool
	nodes []nodes.Node
	// addresses are the nodes', in the same order.
	addresses []string
	users     *users.Users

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

// Nodes has kind's names for them.
func (c *Cluster) Nodes() (controlPlane string, workers []string) {
	for i := range c.Workers {
		name := c.name + "-worker"
		if i > 0 {
			name += strconv.Itoa(i + 1)
		}
		workers = append(workers, name)
	}
	return c.name + "-control-plane", workers
}

// Start creates the cluster, wires its pod network and loads the programs.
func (c *Cluster) Start(ctx context.Context, store format.Etcd, admin *rest.Config) error {
	if err := c.create(store); err != nil {
		return err
	}
	tools, err := nodeTools(c.nodes[0])
	if err != nil {
		return err
	}
	archive, err := imageArchive(tools)
	if err != nil {
		return err
	}
	c.addresses = make([]string, len(c.nodes))
	err = c.onEachNode(func(i int, node nodes.Node) (err error) {
		c.addresses[i], _, err = node.IP()
		return err
	})
	if err != nil {
		return fmt.Errorf("find the nodes' addresses: %w", err)
	}
	var group errgroup.Group
	group.Go(c.raiseFirewall)
	group.Go(func() error { return c.startUsers(ctx, admin) })
	for i, node := range c.nodes {
		group.Go(func() error { return wireNode(node, i, c.addresses) })
		group.Go(func() error { return nodeutils.LoadImageArchive(node, bytes.NewReader(archive)) })
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("prepare the nodes: %w", err)
	}
	if err := c.loadSiteImages(ctx); err != nil {
		return err
	}
	return c.awaitNodes(ctx, admin)
}

// NodeAddress is a node's address on the engine's network.
func (c *Cluster) NodeAddress(index int) string { return c.addresses[index] }

func (c *Cluster) onEachNode(do func(index int, node nodes.Node) error) error {
	var group errgroup.Group
	for i, node := range c.nodes {
		group.Go(func() error { return do(i, node) })
	}
	return group.Wait()
}

func (c *Cluster) create(store format.Etcd) error {
	c.creating.Lock()
	defer c.creating.Unlock()
	if c.closed.Load() {
		return net.ErrClosed
	}
	var endpoints []string
	for _, endpoint := range store.Endpoints {
		endpoints = append(endpoints, "https://"+c.passOn(strings.TrimPrefix(endpoint, "https://")))
	}
	store.Endpoints = endpoints
	installed, err := self.PodBinary()
	if err != nil {
		return err
	}
	c.binary = filepath.Join(c.Dir, "private", "relapse")
	if err := copyProgram(installed, c.binary); err != nil {
		return fmt.Errorf("copy relapse for the nodes: %w", err)
	}
	config, err := c.config(store)
	if err != nil {
		return fmt.Errorf("write the files that the nodes mount: %w", err)
	}
	err = c.provider.Create(c.name, cluster.CreateWithV1Alpha4Config(config), cluster.CreateWithNodeImage(c.image),
		cluster.CreateWithKubeconfigPath(filepath.Join(c.Dir, "private", "kind.conf")), cluster.CreateWithRetain(true))
	failed := exec.RunErrorForError(err)
	if failed != nil {
		fmt.Fprintf(c.Log("kind"), "%s\n%s\n", failed.PrettyCommand(), failed.Output)
		// kubeadm ends with a stack trace.
		why := cmp.Or(string(regexp.MustCompile(`(?m)^error.*`).Find(failed.Output)), text.LastLine(string(failed.Output)))
		err = fmt.Errorf("%s: %s; see kind.log", strings.SplitN(err.Error(), ":", 2)[0], why)
	}
	all, listErr := c.provider.ListNodes(c.name)
	controlPlane, workers := c.Nodes()
	for _, name := range append([]string{controlPlane}, workers...) {
		i := slices.IndexFunc(all, func(n nodes.Node) bool { return n.String() == name })
		if i >= 0 {
			c.nodes = append(c.nodes, all[i])
		}
	}
	return cmp.Or(err, listErr)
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
			_, err = shell(node, "until iptables-save -t nat | grep -q "+network.APIServerIP+"/32; do sleep 0.2; done")
		}
		if err != nil {
			return fmt.Errorf("wait for node %s: %w", node, err)
		}
	}
	return nil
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
	var saving sync.WaitGroup
	for _, node := range c.nodes {
		saving.Go(func() {
			log, _ := shell(node, "journalctl --no-pager --unit kubelet --unit containerd --lines 2000; tail -n 500 /var/log/containers/*")
			_, _ = c.Log("node" + strings.TrimPrefix(node.String(), c.name)).Write(log)
		})
	}
	saving.Wait()
	return c.engine.Remove(ctx, c.name)
}

func shell(node nodes.Node, script string) ([]byte, error) {
	var output bytes.Buffer
	err := node.Command("timeout", "120", "sh", "-ec", script).SetStdout(&output).SetStderr(&output).Run()
	if err != nil {
		return output.Bytes(), fmt.Errorf("on node %s: %s", node, cmp.Or(text.LastLine(output.String()), "a command failed or timed out"))
	}
	return output.Bytes(), nil
}
