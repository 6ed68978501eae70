package network

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"github.com/relapse-harness/relapse/internal/plumbing/relay"
)

// gateway leads to a real process, whose ports the network cannot know beforehand.
type gateway struct {
	at   Place
	dial func(ctx context.Context, port uint16) (net.Conn, error)
}

// Gateway hands dial the connections to every port of a place that has no listener, until remove is called.
func (n *Network) Gateway(at Place, dial func(ctx context.Context, port uint16) (net.Conn, error)) (remove func()) {
	g := &gateway{at, dial}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.gateways = append(n.gateways, g)
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.gateways = slices.DeleteFunc(n.gateways, func(other *gateway) bool { return other == g })
	}
}

func (n *Network) dialGateway(ctx context.Context, routed flow, asked netip.AddrPort) (net.Conn, error) {
	n.mu.Lock()
	gateways := slices.Clone(n.gateways)
	n.mu.Unlock()
	for _, g := range gateways {
		if g.at.IP != routed.to.Addr() {
			continue
		}
		process, err := g.dial(ctx, routed.to.Port())
		if err == nil {
			near, far := n.connect(routed, asked, g.at.Node)
			go relay.Join(far, process)
			return near, nil
		}
	}
	return nil, opError("dial", "connect", asked, syscall.ECONNREFUSED)
}

// connect makes a connection that the filters can end later. The caller sees the address that it asked for.
func (n *Network) connect(routed flow, asked netip.AddrPort, toNode string) (near, far *conn) {
	tunnelled := routed.from.Node != "" && toNode != "" && routed.from.Node != toNode
	near, far = n.link(netip.AddrPortFrom(routed.from.IP, 49152), asked, tunnelled)
	n.track(near, routed)
	return near, far
}
