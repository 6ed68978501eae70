package node

import (
	"context"
	"io"
	"net"
	"sync"

	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

// sockets does the kernel's part: when a program ends, all that it had open closes,
// and a goroutine that it left behind can open nothing more.
type sockets struct {
	mu     sync.Mutex
	open   map[io.Closer]struct{}
	closed bool
}

type trackedConn struct {
	net.Conn
	owner *sockets
}

func (c *trackedConn) Close() error {
	c.owner.mu.Lock()
	delete(c.owner.open, c.Conn)
	c.owner.mu.Unlock()
	return c.Conn.Close()
}

func (s *sockets) track(p *program.Process) {
	s.open = map[io.Closer]struct{}{}
	dial, listen := p.Dial, p.Listen
	p.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		c, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &trackedConn{c, s}, s.add(c)
	}
	p.Kube.Dial = p.Dial
	p.Listen = func(port uint16) (net.Listener, error) {
		l, err := listen(port)
		if err != nil {
			return nil, err
		}
		return l, s.add(l)
	}
}

func (s *sockets) add(c io.Closer) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		c.Close()
		return net.ErrClosed
	}
	s.open[c] = struct{}{}
	return nil
}

func (s *sockets) closeAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for c := range s.open {
		c.Close()
	}
}
