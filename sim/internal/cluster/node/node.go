// Package node simulates kubelets. A pod's containers really run, in process and on the virtual network:
// one of relapse's programs, a script in the simulated shell, or what a site file names. Any other image idles.
package node

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/tailbuf"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// Config is what the nodes of a cluster share.
type Config struct {
	Client    kubernetes.Interface
	Informers informers.SharedInformerFactory
	Network   *network.Network
	CA        *pki.CA
	Version   string
	Registry  *Registry
	Disks     *Disks
	// ControlPlanes names the nodes that have that role.
	ControlPlanes []string
	// Captured is set for one node, if that stands for a node of a site's capture.
	Captured *corev1.Node
	// PodLog gets a copy of what every container prints.
	PodLog      io.Writer
	NotModelled func(sentence string)
	// Refused is told of what a command of kubectl exec lacks.
	Refused func(sentence string, onlyLooks bool)
}

// Node is one machine with its kubelet.
type Node struct {
	Config
	name     string
	index    int
	log      *slog.Logger
	recent   *tailbuf.Buffer
	ctx      context.Context
	events   record.EventRecorder
	nodes    corelisters.NodeLister
	services corelisters.ServiceLister
	// due asks for a heartbeat ahead of its time.
	due chan struct{}

	kubeletStopped, poweredOff, shortHeartbeat atomic.Bool
	// registered is true once the kubelet has found or made its Node, since it last started.
	registered atomic.Bool

	// host has the files of the node's host, or some of its own until it has one.
	host      atomic.Pointer[shell.Memory]
	size      atomic.Pointer[corev1.ResourceList]
	settings  atomic.Pointer[settings]
	evictions evictions
	// static is nil unless the kubelet reads its host's manifests.
	static atomic.Pointer[staticPods]

	// serverMu guards the kubelet's server. bootstrap is nil while the kubelet has the certificate that it was installed with.
	serverMu  sync.Mutex
	listening *sockets
	bootstrap *servingBootstrap

	mu         sync.Mutex
	sandboxErr error
	pods       map[types.UID]*pod
	addresses  map[netip.Addr]bool
	lastHost   byte
	pulled     map[string]bool
	inUse      map[corev1.UniqueVolumeName]int
}

// Start registers the node and runs its pods until ctx ends. Index 0 is the control plane.
func Start(ctx context.Context, config Config, name string, index int, log io.Writer) (*Node, error) {
	recent := tailbuf.New(64 << 10)
	core := config.Informers.Core().V1()
	n := &Node{
		Config: config, name: name, index: index, ctx: ctx, due: make(chan struct{}, 1),
		recent: recent, log: slog.New(slog.NewTextHandler(io.MultiWriter(log, recent), nil)),
		nodes: core.Nodes().Lister(), services: core.Services().Lister(),
		pods: map[types.UID]*pod{}, addresses: map[netip.Addr]bool{}, pulled: map[string]bool{},
		inUse: map[corev1.UniqueVolumeName]int{},
	}
	n.events = n.newRecorder()
	n.size.Store(new(defaultSize.DeepCopy()))
	if config.Captured != nil {
		n.standFor(config.Captured)
	}
	n.settings.Store(defaultSettings())
	n.install(shell.NewMemory())
	n.Disks.add(n)
	n.Network.Join(IP(index), network.Member{Node: name})
	if err := n.serve(n.CA.Server(IP(index).String())); err != nil {
		return nil, fmt.Errorf("serve the kubelet API of %s: %w", name, err)
	}
	if err := n.report(); err != nil {
		return nil, fmt.Errorf("register node %s: %w", name, err)
	}
	n.log.Info("Successfully registered node", "node", name)
	// The first heartbeat makes the lease. A capture's many nodes can wait for theirs.
	if config.Captured == nil {
		signal(n.due)
	}
	go n.sendHeartbeats()
	go n.watchNetwork()
	if config.Captured != nil {
		return n, nil
	}
	return n, FollowPods(n)
}

// FollowPods has nodes run their pods. Start does that, but not for a capture's nodes: with a handler for each of those,
// the work would grow with the nodes times the pods.
func FollowPods(nodes ...*Node) error {
	byName := map[string]*Node{}
	for _, n := range nodes {
		byName[n.name] = n
	}
	handler := kube.OnChange(func(spec *corev1.Pod, deleted bool) {
		if n := byName[spec.Spec.NodeName]; n != nil {
			n.podChanged(spec, deleted)
		}
	})
	_, err := nodes[0].Informers.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(obj any) { handler.OnAdd(obj, false) }, DeleteFunc: handler.OnDelete,
		UpdateFunc: func(old, obj any) {
			handler.OnUpdate(old, obj)
			before, after := old.(*corev1.Pod), obj.(*corev1.Pod)
			if n := byName[after.Spec.NodeName]; n != nil && !maps.Equal(before.Labels, after.Labels) {
				n.Network.Reconsider(after)
			}
		},
	})
	return err
}

// IP is the address of the node with this index.
func IP(index int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, 0, byte(10 + index)}) }

// Place is where the node's own processes are in the network.
func (n *Node) Place() network.Place { return network.Place{IP: IP(n.index)} }

// Log is the end of the kubelet's log.
func (n *Node) Log() []byte { return []byte(n.recent.String()) }

// SetKubelet starts or stops the kubelet. Containers keep running without it.
func (n *Node) SetKubelet(running bool) error {
	if running {
		if err := n.loadSettings(); err != nil {
			n.log.Error("command failed", "err", err)
			return err
		}
		n.registered.Store(false)
	}
	n.kubeletStopped.Store(!running)
	n.log.Info("kubelet", "running", running)
	if err := n.setBootstrap(running); err != nil {
		return err
	}
	n.ReadManifests()
	n.wakePods()
	if !n.reachesAPIServer() {
		return nil
	}
	return poll.Within(n.ctx, heartbeat, func(context.Context) error { return n.report() })
}

// SetPower turns the machine on or off. The caller takes it off the network, since a machine that is off answers nothing.
func (n *Node) SetPower(on bool) {
	n.poweredOff.Store(!on)
	n.log.Info("power", "on", on)
	if on {
		n.kubeletStopped.Store(false)
		n.registered.Store(false)
		n.resume()
		return
	}
	for _, c := range n.containers() {
		// This is how containerd describes a container that it finds gone after a reboot.
		c.kill(termination{abrupt: true, status: 255, reason: "Unknown"})
	}
}

func (n *Node) kubeletRunning() bool { return !n.kubeletStopped.Load() && !n.poweredOff.Load() }

func (n *Node) reachesAPIServer() bool {
	return !n.poweredOff.Load() && n.Network.Reaches(n.Place(), network.APIServerEndpoint)
}

// Connected reports whether the kubelet runs and can reach the API server.
func (n *Node) Connected() bool { return n.kubeletRunning() && n.reachesAPIServer() }

// watchNetwork catches up as soon as the way to the API server opens again.
func (n *Node) watchNetwork() {
	for reached := true; ; {
		changed := n.Network.Changed()
		reaches := n.reachesAPIServer()
		if reaches && !reached {
			n.resume()
		}
		reached = reaches
		select {
		case <-changed:
		case <-n.ctx.Done():
			return
		}
	}
}

func (n *Node) resume() {
	signal(n.due)
	n.wakePods()
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (n *Node) allPods() []*pod {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Values(n.pods))
}

func (n *Node) containers() (all []*container) {
	for _, p := range n.allPods() {
		all = append(all, p.allContainers()...)
	}
	return all
}

func (n *Node) wakePods() {
	for _, p := range n.allPods() {
		p.wake()
		signal(p.retry)
	}
}

func (n *Node) podChanged(spec *corev1.Pod, deleted bool) {
	if _, isMirror := spec.Annotations[corev1.MirrorPodAnnotationKey]; isMirror {
		n.static.Load().noteMirror(spec, deleted)
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	p := n.pods[spec.UID]
	switch {
	case p != nil:
		p.latest.Store(spec)
		p.removed.Store(deleted)
		p.wake()
	case !deleted:
		n.pods[spec.UID] = startPod(n, spec)
	}
}

func (n *Node) forget(p *pod) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if uid := p.latest.Load().UID; n.pods[uid] == p {
		delete(n.pods, uid)
	}
}
