package network

import "net/netip"

// localAddress is an address that means something else on each node.
type localAddress struct {
	node    string
	address netip.AddrPort
}

// Intercept has a node answer its own pods' connections to an address, at the same port of nodeIP, until remove is called.
//
// NodeLocal DNSCache does so with a dummy interface and NOTRACK rules, which keep kube-proxy from replacing the address.
// A NetworkPolicy therefore sees the address that was asked for, and no pod behind it:
// https://kubernetes.io/docs/tasks/administer-cluster/nodelocaldns/.
func (n *Network) Intercept(node string, nodeIP netip.Addr, address netip.AddrPort) (remove func()) {
	key := localAddress{node, address}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.local[key] = &nodeIP
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		// A successor may have taken the address over.
		if n.local[key] == &nodeIP {
			delete(n.local, key)
		}
	}
}

// interceptor is the address of the caller's node if that node intercepts the flow. Otherwise it is not valid.
func (n *Network) interceptor(f flow) netip.Addr {
	n.mu.Lock()
	defer n.mu.Unlock()
	nodeIP := n.local[localAddress{n.end(f.from.IP).node, f.to}]
	if nodeIP == nil {
		return netip.Addr{}
	}
	return *nodeIP
}

// socket is where the listener of a routed flow is.
func (f flow) socket() netip.AddrPort {
	if f.interceptedBy.IsValid() {
		return netip.AddrPortFrom(f.interceptedBy, f.to.Port())
	}
	return f.to
}
