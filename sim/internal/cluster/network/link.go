package network

import (
	"bytes"
	"net"
	"net/netip"
	"sync"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

const (
	// headers is IPv4 and TCP with timestamps.
	headers = 52
	// window is how many writes can be in flight.
	window = 64
)

type conn struct {
	net.Conn
	local, remote netip.AddrPort
	closed        chan struct{}
	once          sync.Once
	// sever ends the connection in the middle, as both ends would see a reset.
	sever func()
}

func (c *conn) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(c.local) }
func (c *conn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.remote) }

func (c *conn) Close() error {
	c.once.Do(func() { close(c.closed) })
	return c.Conn.Close()
}

// link makes the two ends of a stream.
func (n *Network) link(from, to netip.AddrPort, tunnelled bool) (near, far *conn) {
	a, wireA := net.Pipe()
	b, wireB := net.Pipe()
	nearEnd := &conn{Conn: a, local: from, remote: to, closed: make(chan struct{})}
	farEnd := &conn{Conn: b, local: to, remote: from, closed: make(chan struct{})}
	nearEnd.sever = func() {
		wireA.Close()
		wireB.Close()
	}
	go n.carry(wireA, wireB, tunnelled, nearEnd.closed)
	go n.carry(wireB, wireA, tunnelled, farEnd.closed)
	return nearEnd, farEnd
}

// carry moves one direction of a stream. As in TCP, a segment that does not fit
// holds up all that follows it, until the path is repaired or the sender gives up.
func (n *Network) carry(src, dst net.Conn, tunnelled bool, senderClosed <-chan struct{}) {
	inFlight := make(chan []byte, window)
	go func() {
		defer close(inFlight)
		buffer := make([]byte, 16<<10)
		for {
			size, err := src.Read(buffer)
			if err != nil {
				return
			}
			inFlight <- bytes.Clone(buffer[:size])
		}
	}()
	for data := range inFlight {
		if tunnelled && !n.awaitPath(min(len(data)+headers, fixture.PodMTU), senderClosed) {
			break
		}
		if _, err := dst.Write(data); err != nil {
			break
		}
	}
	dst.Close()
	for range inFlight {
		// Lets the reader finish.
	}
}

func (n *Network) awaitPath(packet int, giveUp <-chan struct{}) bool {
	for {
		n.mu.Lock()
		fits, changed := packet <= n.overlayMTU, n.changed
		n.mu.Unlock()
		if fits {
			return true
		}
		select {
		case <-changed:
		case <-giveUp:
			return false
		}
	}
}
