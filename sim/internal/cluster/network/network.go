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

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

// Network connects listeners and callers that each sit on a node.
type Network struct {
	mu        sync.Mutex
	listeners map[netip.AddrPort]*listener
	// overlayMTU is the largest pod packet that gets from one node to another.
	overlayMTU int
	changed    chan struct{}
	// cuts close when the API server loses its way to an address.
	cuts     map[netip.Addr]chan struct{}
	services func(netip.AddrPort) (netip.AddrPort, bool)
}

// New makes an empty network. services maps a Service address to one of its endpoints.
func New(services func(netip.AddrPort) (netip.AddrPort, bool)) *Network {
	return &Network{listeners: map[netip.AddrPort]*listener{}, overlayMTU: fixture.PodMTU, changed: make(chan struct{}), cuts: map[netip.Addr]chan struct{}{}, services: services}
}

// SetOverlayMTU makes larger packets between nodes vanish.
func (n *Network) SetOverlayMTU(mtu int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.overlayMTU = mtu
	close(n.changed)
	n.changed = make(chan struct{})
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
	return l, nil
}

// Dial connects to a listener or a Service.
func (n *Network) Dial(ctx context.Context, from Place, to netip.AddrPort) (net.Conn, error) {
	backend := to
	if endpoint, ok := n.services(to); ok {
		backend = endpoint
	}
	n.mu.Lock()
	l := n.listeners[backend]
	n.mu.Unlock()
	if l == nil {
		return nil, opError("dial", "connect", to, syscall.ECONNREFUSED)
	}
	tunnelled := from.Node != "" && l.node != "" && from.Node != l.node
	near, far := n.link(netip.AddrPortFrom(from.IP, 49152), to, tunnelled)
	var err error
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
	go Relay(l, func() (net.Conn, error) { return net.Dial("tcp", loopback.String()) })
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
	}
	return nil
}
