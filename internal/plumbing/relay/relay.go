// Package relay copies between connections.
package relay

import (
	"io"
	"net"
	"sync"
)

// Serve joins each connection that l accepts to a new one from dial, until l closes.
func Serve(l net.Listener, dial func(caller net.Conn) (net.Conn, error)) {
	for {
		caller, err := l.Accept()
		if err != nil {
			return
		}
		go func() {
			defer caller.Close()
			server, err := dial(caller)
			if err == nil {
				Join(caller, server)
			} else if tcp, ok := caller.(*net.TCPConn); ok {
				// The connection has been accepted, so a reset is the nearest thing to a refusal.
				_ = tcp.SetLinger(0)
			}
		}()
	}
}

// To serves l as another way to a TCP address.
func To(l net.Listener, address string) {
	Serve(l, func(net.Conn) (net.Conn, error) { return net.Dial("tcp", address) })
}

// Join copies both ways until both streams have ended, and closes both connections.
func Join(a, b net.Conn) {
	defer a.Close()
	defer b.Close()
	var both sync.WaitGroup
	both.Go(func() { forward(a, b) })
	both.Go(func() { forward(b, a) })
	both.Wait()
}

// forward passes on the end of a stream too, since a server may answer only after it.
func forward(to, from net.Conn) {
	_, err := io.Copy(to, from)
	halves, ok := to.(interface{ CloseWrite() error })
	if err != nil || !ok || halves.CloseWrite() != nil {
		to.Close()
	}
}
