package network

import (
	"context"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// connectTimeout is how long Linux repeats a SYN that gets no answer.
const connectTimeout = 127 * time.Second

// Member is the owner of an address: a node, or a pod on that node.
type Member struct {
	Node string
	// Pod gives the pod as it is now. It is nil for the node's own address.
	Pod func() *corev1.Pod
}

// flow is a connection, as a filter sees it.
type flow struct {
	from Place
	to   netip.AddrPort
	// protocol is UDP for DNS, although the network carries those queries on streams too.
	protocol      corev1.Protocol
	fromAPIServer bool
	// interceptedBy is the address of the caller's node, if that node answers for the destination itself.
	interceptedBy netip.Addr
}

// end is what is known of one end of a flow.
type end struct {
	ip        netip.Addr
	node      string
	pod       *corev1.Pod
	apiServer bool
}

type verdict int

const (
	accept verdict = iota
	drop
	// deny is a policy's drop.
	deny
	reject
)

// Join tells the network whose an address is, until leave is called.
func (n *Network) Join(ip netip.Addr, member Member) (leave func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.members[ip] = &member
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.members[ip] == &member {
			delete(n.members, ip)
		}
	}
}

// Isolate drops all that enters or leaves a node, or lets it through again.
func (n *Network) Isolate(node string, isolated bool) {
	n.change(func() { n.isolated[node] = isolated })
}

// Reconsider applies the filters again, after a change to a pod's labels.
func (n *Network) Reconsider(pod *corev1.Pod) {
	n.apply(func() {})
	n.observer(pod.Namespace, pod)
}

// Reaches reports whether a new connection would get through the filters.
func (n *Network) Reaches(from Place, to netip.AddrPort) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.filter(flow{from: from, to: to, protocol: corev1.ProtocolTCP}) == accept
}

// Changed closes at the next change to the filters.
func (n *Network) Changed() <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.changed
}

// change makes an edit that may concern any connection.
func (n *Network) change(edit func()) {
	n.apply(edit)
	n.observer("", nil)
}

// apply makes an edit, ends the connections that are now blocked, and wakes those that wait.
func (n *Network) apply(edit func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	edit()
	for c, f := range n.open {
		if n.filter(f) != accept {
			c.sever()
		}
	}
	close(n.changed)
	n.changed = make(chan struct{})
}

func (n *Network) track(c *conn, f flow) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.filter(f) != accept {
		c.sever()
		return
	}
	n.open[c] = f
	go func() {
		<-c.closed
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.open, c)
	}()
}

// route replaces a Service's address with an endpoint's, and then waits for as long as packets to there are dropped.
func (n *Network) route(ctx context.Context, asked flow) (flow, error) {
	routed := asked
	routed.interceptedBy = n.interceptor(asked)
	endpoint, isService := n.services(asked.to)
	if isService && !routed.interceptedBy.IsValid() {
		routed.to = endpoint
	}
	giveUp := time.NewTimer(connectTimeout)
	defer giveUp.Stop()
	for {
		n.mu.Lock()
		outcome, changed := n.filter(routed), n.changed
		n.mu.Unlock()
		switch outcome {
		case accept:
			return routed, nil
		case reject:
			return routed, opError("dial", "connect", asked.to, syscall.ECONNREFUSED)
		}
		select {
		case <-changed:
		case <-giveUp.C:
			return routed, opError("dial", "connect", asked.to, syscall.ETIMEDOUT)
		case <-ctx.Done():
			return routed, &net.OpError{Op: "dial", Net: "tcp", Addr: net.TCPAddrFromAddrPort(asked.to), Err: os.ErrDeadlineExceeded}
		}
	}
}

// filter needs n.mu. A caller with no address is the platform itself, which nothing but a node's isolation stops.
func (n *Network) filter(f flow) verdict {
	from, to := n.end(f.from.IP), n.end(f.to.Addr())
	from.apiServer = f.fromAPIServer
	to.apiServer = f.to == APIServerEndpoint
	if f.interceptedBy.IsValid() {
		to.node = from.node
	}
	if from.node != to.node && (n.isolated[from.node] || n.isolated[to.node]) {
		return drop
	}
	if !from.ip.IsValid() || from.ip == to.ip && !from.apiServer {
		return accept
	}
	for _, rule := range n.firewalls {
		if rule.matches(from, to, f.to.Port()) {
			return rule.verdict
		}
	}
	if n.policies != nil && !n.policies.allow(from, to, port{f.protocol, f.to.Port()}) {
		return deny
	}
	return accept
}

func (n *Network) end(ip netip.Addr) end {
	e := end{ip: ip}
	if member := n.members[ip]; member != nil {
		e.node = member.Node
		if member.Pod != nil {
			e.pod = member.Pod()
		}
	}
	return e
}
