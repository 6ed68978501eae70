package kind

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/cluster/realnode"
	"github.com/relapse-harness/relapse/sim/internal/cluster/users"
)

const (
	// handshakeLimit lets the kernel repeat a lost SYN once. No process takes part in a handshake, so load does not delay one.
	handshakeLimit = 1200 * time.Millisecond
	ownNamespace   = "/proc/thread-self/ns/net"
	// podNamespaces are where containerd keeps the network namespace of each pod.
	podNamespaces = "/run/netns/*"
)

// Agent serves the platform in a node, on standard input and output. It makes the users' calls from the network namespaces of the pods.
func Agent() error {
	server, sockets := &wire.Server{}, &podSockets{}
	connect.Handle(server, func(_ context.Context, call users.Call) (wire.Failure, error) {
		fd, err := sockets.open(call.From)
		if errors.Is(err, errNoPod) {
			return wire.NotCalled, nil
		}
		if err != nil {
			return wire.NotCalled, fmt.Errorf("open a socket at %s: %w", call.From, err)
		}
		defer unix.Close(fd)
		return handshake(fd, call.To)
	})
	query.Handle(server, func(ctx context.Context, call users.Call) (wire.Failure, error) {
		return users.Resolve(ctx, new(net.Dialer).DialContext, call), nil
	})
	realnode.Handle(server)
	return server.Serve(os.Stdin, os.Stdout)
}

// podSockets remembers the path of the network namespace that has each address.
type podSockets struct{ namespaces sync.Map }

var errNoPod = errors.New("no network namespace has that address")

// open finds a pod by its address, which can be bound only in its own namespace. With no address it gives a socket of the node's.
func (s *podSockets) open(ip netip.Addr) (fd int, err error) {
	if !ip.Is4() {
		return socketIn(ownNamespace)
	}
	paths, err := filepath.Glob(podNamespaces)
	if err != nil {
		return 0, err
	}
	paths = append(paths, ownNamespace)
	if known, ok := s.namespaces.Load(ip); ok {
		paths = append([]string{known.(string)}, paths...)
	}
	for _, path := range paths {
		fd, err := socketIn(path)
		// A namespace is a plain file while its pod is being made or removed.
		if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EINVAL) {
			continue
		}
		if err != nil {
			return 0, err
		}
		if unix.Bind(fd, &unix.SockaddrInet4{Addr: ip.As4()}) == nil {
			s.namespaces.Store(ip, path)
			return fd, nil
		}
		unix.Close(fd)
	}
	return 0, errNoPod
}

// socketIn makes a socket, which stays in that network namespace whichever thread then uses it.
func socketIn(path string) (fd int, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open(ownNamespace)
	if err != nil {
		return 0, err
	}
	defer home.Close()
	namespace, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer namespace.Close()
	if path != ownNamespace {
		if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			return 0, fmt.Errorf("enter %s: %w", path, err)
		}
		defer func() {
			if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err != nil {
				panic(fmt.Errorf("leave %s: %w", path, err))
			}
		}()
	}
	return unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
}

// handshake holds back the last ACK, and closing the socket then sends a reset. The server's program is never given the connection.
// HAProxy's health checks do the same. A name server's TCP port stands for its UDP port, since no policy tells them apart here.
func handshake(fd int, to netip.AddrPort) (wire.Failure, error) {
	if !to.Addr().Is4() {
		return wire.NotCalled, nil
	}
	err := errors.Join(
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_QUICKACK, 0),
		unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}))
	if err != nil {
		return wire.NotCalled, fmt.Errorf("set a socket's options: %w", err)
	}
	err = unix.Connect(fd, &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())})
	if errors.Is(err, unix.EINPROGRESS) {
		err = awaitConnection(fd)
	}
	switch {
	case err == nil:
		return wire.Answered, nil
	case errors.Is(err, unix.ECONNREFUSED):
		return wire.Refused, nil
	}
	return wire.Dropped, nil
}

// awaitConnection asks the kernel itself. A deadline of Go's could pass while this process waits for a core, with the answer already in.
func awaitConnection(fd int) error {
	for deadline := time.Now().Add(handshakeLimit); ; {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, int(max(time.Until(deadline), 0).Milliseconds()))
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return err
		case ready == 0:
			return unix.ETIMEDOUT
		}
		errno, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ERROR)
		if errno != 0 {
			return unix.Errno(errno)
		}
		return err
	}
}
