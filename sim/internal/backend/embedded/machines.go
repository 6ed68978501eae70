package embedded

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/backend"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
	"github.com/relapse-harness/relapse/sim/internal/cluster/node"
)

// NodeNames has the nodes by their indexes: the first control-plane node, the workers, and then the other control-plane nodes.
func (c *Cluster) NodeNames() []string {
	controlPlane, workers := c.Nodes()
	return slices.Concat([]string{controlPlane}, workers, c.ControlPlaneNodes()[1:])
}

// ControlPlaneNodes names the nodes that have that role.
func (c *Cluster) ControlPlaneNodes() (names []string) {
	for i := range max(1, c.ControlPlanes) {
		names = append(names, wire.ControlPlaneName(i))
	}
	return names
}

// Address is the InternalIP of the node that has this name.
func (c *Cluster) Address(name string) string {
	return c.NodeAddress(slices.Index(c.NodeNames(), name))
}

// Node returns a node that has started.
func (c *Cluster) Node(name string) *node.Node { return c.nodes[slices.Index(c.NodeNames(), name)] }

// Version is that of the API server, once it has started.
func (c *Cluster) Version() string { return c.version }

func (c *Cluster) node(name string) (*node.Node, error) {
	i := slices.Index(c.NodeNames(), name)
	if i < 0 {
		return nil, text.Unknown("node", name, c.NodeNames())
	}
	return c.nodes[i], nil
}

// outage is why a node is off the network.
type outage struct{ off, isolated bool }

// StopNode cuts a worker's power. Its containers end and its heartbeats stop.
func (c *Cluster) StopNode(name string) error {
	return c.changeOutage(name, func(o *outage) { o.off = true })
}

// StartNode gives a worker power again.
func (c *Cluster) StartNode(name string) error {
	return c.changeOutage(name, func(o *outage) { o.off = false })
}

// IsolateNode takes a worker off the network, or puts it back. Its containers keep running.
func (c *Cluster) IsolateNode(name string, isolated bool) error {
	return c.changeOutage(name, func(o *outage) { o.isolated = isolated })
}

// Outage reports whether a node is off, and whether it is isolated.
func (c *Cluster) Outage(name string) (off, isolated bool) {
	c.outageMu.Lock()
	defer c.outageMu.Unlock()
	return c.outages[name].off, c.outages[name].isolated
}

func (c *Cluster) changeOutage(name string, change func(*outage)) error {
	n, err := c.node(name)
	if err != nil {
		return err
	}
	if slices.Contains(c.ControlPlaneNodes(), name) {
		return errors.New("only a worker can be stopped or cut off: stop the control plane's components instead")
	}
	c.outageMu.Lock()
	defer c.outageMu.Unlock()
	before := c.outages[name]
	after := before
	change(&after)
	c.outages[name] = after
	c.Isolate(name, after.off || after.isolated)
	if after.off != before.off {
		n.SetPower(!after.off)
	}
	c.watchSilentNodes()
	return nil
}

// watchSilentNodes shortens the node controller's wait, the first time that a node cannot reach the API server.
// The controller itself then marks the node. It has to be restarted for that, since it reads its flags only once.
func (c *Cluster) watchSilentNodes() {
	silent := slices.ContainsFunc(c.nodes, func(n *node.Node) bool { return !c.Reaches(n.Place(), network.APIServerEndpoint) })
	if silent && !c.shortNodeGrace.Swap(true) {
		for _, n := range c.nodes {
			n.ShortenHeartbeat()
		}
		c.restart(self.ControllerManager)
	}
}

// NodeAddress is a node's InternalIP.
func (*Cluster) NodeAddress(index int) string { return node.IP(index).String() }

// SetRegistry declares which foreign images can be pulled, and with which login.
func (c *Cluster) SetRegistry(images []string, login node.Login) {
	c.registry.RequireLogin(login)
	c.registry.Declare(images)
}

// ResizeNode changes a node's CPU, memory or disk.
func (c *Cluster) ResizeNode(name string, size corev1.ResourceList) error {
	n, err := c.node(name)
	if err != nil {
		return err
	}
	return n.Resize(size)
}

// SetFirewall adds a rule to the virtual network.
func (c *Cluster) SetFirewall(rule backend.Firewall) error {
	for _, name := range []string{rule.From.Node, rule.To.Node} {
		if name != "" && !slices.Contains(c.NodeNames(), name) {
			return text.Unknown("node", name, c.NodeNames())
		}
	}
	if err := c.Network.SetFirewall(rule); err != nil {
		return err
	}
	c.watchSilentNodes()
	return nil
}

// Dialer dials addresses in the virtual network. Like a real node, it knows no name of the cluster's DNS.
// With no name, it is outside every node, firewall and policy.
func (c *Cluster) Dialer(name string) func(ctx context.Context, network, address string) (net.Conn, error) {
	return c.resolver(name).Dial
}

func (c *Cluster) resolver(name string) network.Resolver {
	resolver := network.Resolver{Network: c.Network, Hosts: map[string]netip.Addr{}}
	for i, each := range c.NodeNames() {
		resolver.Hosts[each] = node.IP(i)
	}
	resolver.From.IP = resolver.Hosts[name]
	return resolver
}

// RotateLogs empties the log of every container.
func (c *Cluster) RotateLogs() error {
	for _, n := range c.nodes {
		n.RotateLogs()
	}
	return nil
}
