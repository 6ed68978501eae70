package confine

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// unreadable is for a process that hides its memory. Nothing else stands behind the monitor here, so the call is refused.
var unreadable = verdict{errno: unix.EACCES, refused: "connect to an address that could not be read"}

func (m *monitor) checkConnect(c call) verdict {
	return m.checkAddress(c, c.arguments[1], c.arguments[2])
}
func (m *monitor) checkSendTo(c call) verdict {
	return m.checkAddress(c, c.arguments[4], c.arguments[5])
}

func (m *monitor) checkSendMessage(c call) verdict { return m.checkHeader(c, c.arguments[1]) }

func (m *monitor) checkSendMessages(c call) verdict {
	// The size of struct mmsghdr, and the most messages that the kernel takes.
	const size, most = 64, 1024
	for i := range min(c.arguments[2], most) {
		if v := m.checkHeader(c, c.arguments[1]+i*size); v.errno != 0 {
			return v
		}
	}
	return verdict{}
}

// checkHeader looks at the address with which a struct msghdr begins. A connected socket needs none.
func (m *monitor) checkHeader(c call, pointer uint64) verdict {
	header, err := c.read(pointer, 12)
	if err != nil || len(header) < 12 {
		return unreadable
	}
	return m.checkAddress(c, binary.NativeEndian.Uint64(header), uint64(binary.NativeEndian.Uint32(header[8:])))
}

// socketAddress is a struct sockaddr, padded with zeros.
type socketAddress [unix.SizeofSockaddrAny]byte

func (c call) readAddress(pointer, length uint64) (address socketAddress, err error) {
	if pointer == 0 {
		return address, nil
	}
	data, err := c.read(pointer, min(int(uint32(length)), len(address)))
	copy(address[:], data)
	return address, err
}

func (a socketAddress) family() uint16 { return binary.NativeEndian.Uint16(a[:]) }

func (a socketAddress) internet() netip.AddrPort {
	ip := netip.AddrFrom4([4]byte(a[4:]))
	if a.family() == unix.AF_INET6 {
		ip = netip.AddrFrom16([16]byte(a[8:])).Unmap()
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(a[2:]))
}

// unixName is a socket's path, or its abstract name after an @.
func (a socketAddress) unixName() (name string, abstract bool) {
	if a[2] == 0 {
		return "@" + unix.ByteSliceToString(a[3:]), true
	}
	return unix.ByteSliceToString(a[2:]), false
}

func (m *monitor) checkAddress(c call, pointer, length uint64) verdict {
	address, err := c.readAddress(pointer, length)
	if err != nil {
		return unreadable
	}
	switch address.family() {
	case unix.AF_UNSPEC, unix.AF_NETLINK:
		return verdict{}
	case unix.AF_INET, unix.AF_INET6:
		return m.checkServer(address.internet())
	case unix.AF_UNIX:
		return m.checkSocket(c, address)
	}
	return refuse("connect to a socket of family %s", strconv.Itoa(int(address.family())))
}

// checkBind notes each Unix socket that the processes make.
func (m *monitor) checkBind(c call) verdict {
	address, err := c.readAddress(c.arguments[1], c.arguments[2])
	if err != nil || address.family() != unix.AF_UNIX {
		return verdict{}
	}
	name, abstract := address.unixName()
	if abstract {
		m.bound.Store(name, true)
		return verdict{}
	}
	path := c.locate(unix.AT_FDCWD, name)
	v := m.checkPath(path, creates)
	if real, exists := resolve(path, false); !exists && v.errno == 0 {
		m.bound.Store(real, true)
	}
	return v
}

// checkSocket keeps the processes from such sockets as a container engine's, an SSH agent's, or that of an open SSH connection.
func (m *monitor) checkSocket(c call, address socketAddress) verdict {
	name, abstract := address.unixName()
	if !abstract {
		var exists bool
		if name, exists = resolve(c.locate(unix.AT_FDCWD, name), true); !exists {
			return verdict{errno: unix.ENOENT}
		}
	}
	if _, own := m.bound.Load(name); own || deepest(m.policy.Sockets, name) > 0 {
		return verdict{}
	}
	return refuse("connect to the socket %s", name)
}

const dnsPort = 53

func (m *monitor) checkServer(server netip.AddrPort) verdict {
	if m.policy.OwnNetwork || slices.Contains(m.policy.Reach, server) {
		return verdict{}
	}
	local := server.Addr().IsLoopback() || server.Addr().IsUnspecified()
	var listeners []string
	if local {
		listeners = listenersAt(server)
	}
	switch {
	case len(listeners) > 0 && m.owns(listeners):
		return verdict{}
	case server.Port() == dnsPort:
		return refuse("look up a name in DNS, at %s", server.String())
	case local && len(listeners) == 0:
		// The call must not go on, since a firewall rule can forward a port on which nothing listens.
		return verdict{errno: unix.ECONNREFUSED}
	}
	return refuse("connect to %s", server.String())
}

// listenersAt names the TCP and UDP sockets that would take what is sent to the address, as links in /proc/PID/fd do.
func listenersAt(server netip.AddrPort) (sockets []string) {
	// The states TCP_LISTEN, and TCP_CLOSE, which a UDP socket has unless it is connected.
	const listening, unconnected = 10, 7
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return nil
	}
	// A table is missing where the kernel has no IPv6.
	tcp4, _ := proc.NetTCP()  //nolint:staticcheck // Its successor needs a kernel module that a container cannot load.
	tcp6, _ := proc.NetTCP6() //nolint:staticcheck // As above.
	udp4, _ := proc.NetUDP()
	udp6, _ := proc.NetUDP6()
	for _, socket := range slices.Concat(tcp4, tcp6, procfs.NetTCP(udp4), procfs.NetTCP(udp6)) {
		open := socket.St == listening || socket.St == unconnected && socket.Drops != nil
		anyAddress := socket.LocalAddr.IsUnspecified() || server.Addr().IsUnspecified()
		if open && socket.LocalPort == uint64(server.Port()) && (anyAddress || socket.LocalAddr.Equal(server.Addr().AsSlice())) {
			sockets = append(sockets, fmt.Sprintf("socket:[%d]", socket.Inode))
		}
	}
	return sockets
}

// owns reports whether the confined processes hold every one of these sockets.
func (m *monitor) owns(sockets []string) bool {
	if m.observer.Processes == nil {
		return false
	}
	for _, pid := range m.observer.Processes() {
		process, err := procfs.NewProc(pid)
		if err != nil {
			continue
		}
		held, _ := process.FileDescriptorTargets() // The process may have ended.
		sockets = slices.DeleteFunc(sockets, func(socket string) bool { return slices.Contains(held, socket) })
	}
	return len(sockets) == 0
}
