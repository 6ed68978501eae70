// Package network is a pod network that exists only in memory. No address in it is ever dialled on the host.
package network

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"

	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/internal/plumbing/relay"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

// Network connects listeners and callers that each sit on a node.
type Network struct {
	services func(netip.AddrPort) (netip.AddrPort, bool)
	observer Observer

	mu        sync.Mutex
	listeners map[netip.AddrPort]*listener
	// overlayMTU is the largest pod packet that gets from one node to another.
	overlayMTU int
	// changed closes when what can get through may have changed.
	changed chan struct{}
	// open has the callers' ends of the connections that are open.
	open      map[*conn]flow
	members   map[netip.Addr]*Member
	isolated  map[string]bool
	firewalls []firewall
	policies  *policies
	gateways  []*gateway
	// local has the node's own address, for each address that a node keeps to itself.
	local map[localAddress]*netip.Addr
}

// New makes an empty network. services maps a Service address to one of its endpoints.
func New(services func(netip.AddrPort) (netip.AddrPort, bool)) *Network {
	return &Network{
		services: services, listeners: map[netip.AddrPort]*listener{}, overlayMTU: fixture.PodMTU, changed: make(chan struct{}),
		open: map[*conn]flow{}, members: map[netip.Addr]*Member{}, isolated: map[string]bool{},
		local: map[localAddress]*netip.Addr{}, observer: func(string, *corev1.Pod) {},
		gateways: []*gateway{{Place{IP: SiteDNS}, dialSiteDNS}},
	}
}

// SetOverlayMTU makes larger packets between nodes vanish.
func (n *Network) SetOverlayMTU(mtu int) {
	n.change(func() { n.overlayMTU = mtu })
}

// Place is where one end of a connection is. An empty Node is on the underlay, outside the tunnels.
type Place struct {
	Node string
	IP   netip.Addr
}

// Listen accepts connections to a port of a place.
func (n *Network) Listen(at Place, port uint16) (net.Listener, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	addr := netip.AddrPortFrom(at.IP, port)
	if n.listeners[addr] != nil {
		return nil, opError("listen", "bind", addr, syscall.EADDRINUSE)
	}
	l := &listener{network: n, node: at.Node, addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})}
	n.listeners[addr] = l
	n.tellOfListener(at.IP)
	return l, nil
}

// Dial connects to a listener or a Service.
func (n *Network) Dial(ctx context.Context, from Place, to netip.AddrPort) (net.Conn, error) {
	return n.dial(ctx, flow{from: from, to: to, protocol: corev1.ProtocolTCP})
}

func (n *Network) dial(ctx context.Context, asked flow) (net.Conn, error) {
	to := asked.to
	routed, err := n.route(ctx, asked)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	l := n.listeners[routed.socket()]
	n.mu.Unlock()
	if l == nil {
		return n.dialGateway(ctx, routed, to)
	}
	near, far := n.connect(routed, to, l.node)
	select {
	case l.conns <- far:
		return near, nil
	case <-l.closed:
		err = opError("dial", "connect", to, syscall.ECONNREFUSED)
	case <-ctx.Done():
		err = &net.OpError{Op: "dial", Net: "tcp", Addr: net.TCPAddrFromAddrPort(to), Err: ctx.Err()}
	}
	near.Close()
	far.Close()
	return nil, err
}

// Forward makes a place's port lead to a real loopback address.
func (n *Network) Forward(at Place, port uint16, loopback netip.AddrPort) error {
	if !loopback.Addr().IsLoopback() {
		return fmt.Errorf("%s is not a loopback address", loopback)
	}
	l, err := n.Listen(at, port)
	if err != nil {
		return err
	}
	go relay.To(l, loopback.String())
	return nil
}

func opError(op, call string, addr netip.AddrPort, errno syscall.Errno) error {
	return &net.OpError{Op: op, Net: "tcp", Addr: net.TCPAddrFromAddrPort(addr), Err: os.NewSyscallError(call, errno)}
}

type listener struct {
	network *Network
	node    string
	addr    netip.AddrPort
	conns   chan net.Conn
	closed  chan struct{}
}

func (l *listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.addr) }

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.conns:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	if l.network.listeners[l.addr] == l {
		delete(l.network.listeners, l.addr)
		close(l.closed)
		l.network.tellOfListener(l.addr.Addr())
	}
	return nil
}
