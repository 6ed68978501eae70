package sandbox

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Unshare makes a new process the first of new namespaces, in which it has the capabilities that Enter needs.
func (l Layout) Unshare(attributes *syscall.SysProcAttr) error {
	attributes.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
	if !l.Network {
		attributes.Cloneflags |= unix.CLONE_NEWNET
	}
	attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
	attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
	attributes.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SETPCAP, unix.CAP_SYS_RESOURCE}
	return nil
}

// Enter builds the sandbox around a process that was started with Unshare, and sends each listener over the socket.
// The caller must be locked to its thread. What that thread then starts has no capability, and can gain none.
func (l Layout) Enter(socket int) error {
	// In a user namespace of its own, a process would have the capability to read a program that it may only execute.
	if err := os.WriteFile("/proc/sys/user/max_user_namespaces", []byte("0"), 0); err != nil {
		return fmt.Errorf("forbid further user namespaces: %w", err)
	}
	if l.Hostname != "" {
		if err := unix.Sethostname([]byte(l.Hostname)); err != nil {
			return fmt.Errorf("set the host's name: %w", err)
		}
	}
	if !l.Network {
		if err := l.openNetwork(socket); err != nil {
			return err
		}
	}
	if err := l.changeRoot(); err != nil {
		return err
	}
	if err := dropPrivileges(); err != nil {
		return fmt.Errorf("drop privileges: %w", err)
	}
	return nil
}

func (l Layout) openNetwork(socket int) error {
	if err := l.raiseLoopback(); err != nil {
		return fmt.Errorf("bring up the loopback interface: %w", err)
	}
	// The network is the process's alone, so it may listen on any port, as in a container.
	if err := os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0); err != nil {
		return fmt.Errorf("open the low ports: %w", err)
	}
	for _, address := range l.Listen {
		if err := sendListener(socket, address); err != nil {
			return fmt.Errorf("listen on %s: %w", address, err)
		}
	}
	return nil
}

func (l Layout) raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	for i, address := range l.Addresses {
		alias, err := unix.NewIfreq(fmt.Sprint("lo:", i))
		if err != nil {
			return err
		}
		if err := errors.Join(alias.SetInet4Addr(address.AsSlice()), unix.IoctlIfreq(fd, unix.SIOCSIFADDR, alias)); err != nil {
			return fmt.Errorf("add the address %s: %w", address, err)
		}
	}
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

func sendListener(socket int, address netip.AddrPort) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := unix.Bind(fd, &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}); err != nil {
		return err
	}
	if err := unix.Listen(fd, unix.SOMAXCONN); err != nil {
		return err
	}
	return unix.Sendmsg(socket, []byte{0}, unix.UnixRights(fd), nil, 0)
}

// dropPrivileges follows https://man7.org/linux/man-pages/man7/capabilities.7.html. An empty bounding set also holds for root.
func dropPrivileges() error {
	for capability := uintptr(0); ; capability++ {
		err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
		if errors.Is(err, unix.EINVAL) {
			break // That was the last that this kernel has.
		}
		if err != nil {
			return err
		}
	}
	var none [2]unix.CapUserData
	return errors.Join(
		unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]),
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
		// This keeps the others from reading this process's memory, descriptors and program through /proc.
		unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0),
	)
}
