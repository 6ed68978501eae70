package network

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// Observer is told of a change to what gets through: at a pod if there is one, else in a namespace if there is one.
type Observer func(namespace string, at *corev1.Pod)

// Observe sets the one observer, before the network is used. A change to the filters waits for it.
func (n *Network) Observe(observer Observer) { n.observer = observer }

// tellOfListener does not wait, since the observer may call the very program that is opening or closing its port. It needs n.mu.
func (n *Network) tellOfListener(ip netip.Addr) {
	if pod := n.end(ip).pod; pod != nil {
		go n.observer(pod.Namespace, pod)
	}
}

// Outside is the address of a client that is neither a pod nor a node.
var Outside = netip.MustParseAddr("10.0.0.250")

// Probe says how the first packet of a connection fares, and so disturbs no listener. The caller has asked for a Service's address.
// If to is another, it takes the place of the endpoint that the proxy would choose.
func (n *Network) Probe(from netip.Addr, service, to netip.AddrPort, protocol corev1.Protocol) wire.Failure {
	f := flow{from: Place{IP: from}, to: service, protocol: protocol}
	f.interceptedBy = n.interceptor(f)
	if !f.interceptedBy.IsValid() {
		f.to = to
	}
	if f.to == service && !f.interceptedBy.IsValid() {
		f.to, _ = n.services(service)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.members[from] == nil && from != Outside {
		return wire.NotCalled
	}
	if n.members[f.socket().Addr()] == nil {
		return wire.Refused
	}
	switch outcome := n.filter(f); {
	case outcome == deny:
		return wire.Denied
	case outcome == drop:
		return wire.Dropped
	case outcome == reject || n.listeners[f.socket()] == nil:
		return wire.Refused
	}
	return wire.Answered
}
