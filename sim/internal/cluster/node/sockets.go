package node

import (
	"context"
	"io"
	"net"
	"sync"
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

func newSockets() *sockets { return &sockets{open: map[io.Closer]struct{}{}} }

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

func (s *sockets) dialer(dial dialFunc) dialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		c, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return s.conn(c)
	}
}

func (s *sockets) conn(c net.Conn) (net.Conn, error) {
	if err := s.add(c); err != nil {
		return nil, err
	}
	return &trackedConn{c, s}, nil
}

func (s *sockets) listener(l net.Listener, err error) (net.Listener, error) {
	if err != nil {
		return nil, err
	}
	if err := s.add(l); err != nil {
		return nil, err
	}
	return trackedListener{l, s}, nil
}

type trackedListener struct {
	net.Listener
	owner *sockets
}

func (l trackedListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.owner.conn(c)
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
