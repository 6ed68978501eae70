package command

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/relapse-harness/relapse/internal/plumbing/relay"
	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
)

// root is the folder, within the helper's own, that becomes the program's root.
const root = "root"

func isolate(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWUTS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	return nil
}

// Main is the helper: the first process in the namespaces. When it ends, the kernel kills every other one.
func Main() (status int, err error) {
	// Started by hand, it would change the machine's own mounts and addresses.
	if os.Getpid() != 1 {
		return 0, errors.New("only relapse itself starts a pod's command")
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	var spec Spec
	if err := json.NewDecoder(os.Stdin).Decode(&spec); err != nil {
		return 0, fmt.Errorf("read what to run: %w", err)
	}
	self.ExitWithParent()
	if err := buildRoot(spec.Mounts); err != nil {
		return 0, fmt.Errorf("mount the container's files: %w", err)
	}
	if err := connect(spec); err != nil {
		return 0, fmt.Errorf("set up the container's network: %w", err)
	}
	cmd := exec.Command(spec.Path, spec.Args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = spec.Dir, spec.Env, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: root}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	go func() { _ = cmd.Process.Signal(<-signals) }()
	_ = cmd.Wait() // The status says it all.
	return exitStatus(cmd.ProcessState), nil
}

// buildRoot needs a root of its own because a mount point cannot be added to the machine's folders.
func buildRoot(mounts []Mount) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := os.Mkdir(root, 0o755); err != nil {
		return err
	}
	if err := unix.Mount("tmpfs", root, "tmpfs", 0, ""); err != nil {
		return err
	}
	if err := unix.Mount("", root, "", unix.MS_UNBINDABLE, ""); err != nil {
		return err
	}
	if err := mirror("/", mounts); err != nil {
		return err
	}
	slices.SortFunc(mounts, func(a, b Mount) int { return strings.Compare(a.Target, b.Target) })
	for _, m := range mounts {
		if err := bind(m.Source, filepath.Join(root, m.Target)); err != nil {
			return fmt.Errorf("%s: %w", m.Target, err)
		}
	}
	return nil
}

// mirror shows a folder's entries in the new root. An entry on the way to a mount becomes a new folder, and is mirrored in turn.
func mirror(dir string, mounts []Mount) error {
	if err := os.MkdirAll(filepath.Join(root, dir), 0o755); err != nil {
		return err
	}
	entries, _ := os.ReadDir(dir) // What the user cannot read, the program need not see.
	for _, entry := range entries {
		name := filepath.Join(dir, entry.Name())
		var err error
		switch {
		case slices.ContainsFunc(mounts, func(m Mount) bool { return m.Target == name }):
		case slices.ContainsFunc(mounts, func(m Mount) bool { return strings.HasPrefix(m.Target, name+"/") }):
			err = mirror(name, mounts)
		case entry.Type() == fs.ModeSymlink:
			target, _ := os.Readlink(name) // Symlink refuses an empty target.
			err = os.Symlink(target, filepath.Join(root, name))
		default:
			err = bind(name, filepath.Join(root, name))
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func bind(source, target string) error {
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	if info.IsDir() {
		err = os.Mkdir(target, 0o755)
	} else {
		err = unix.Mknod(target, unix.S_IFREG|0o644, 0)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return unix.Mount(source, target, "", unix.MS_BIND|unix.MS_REC, "")
}

// connect gives the namespace's loopback the pod's address and the API server's, and relays both to the platform.
func connect(spec Spec) error {
	if err := unix.Sethostname([]byte(spec.Hostname[:min(len(spec.Hostname), 63)])); err != nil {
		return err
	}
	for name, address := range map[string]netip.Addr{"lo:pod": spec.IP, "lo:api": netip.MustParseAddr(network.APIServerIP)} {
		err := configure(name, unix.SIOCSIFADDR, func(request *unix.Ifreq) error { return request.SetInet4Addr(address.AsSlice()) })
		if err != nil {
			return err
		}
	}
	err := configure("lo", unix.SIOCSIFFLAGS, func(request *unix.Ifreq) error {
		request.SetUint16(unix.IFF_UP)
		return nil
	})
	if err != nil {
		return err
	}
	api, err := net.Listen("tcp", net.JoinHostPort(network.APIServerIP, apiServerPort))
	if err != nil {
		return err
	}
	go relay.Serve(api, func(net.Conn) (net.Conn, error) { return net.Dial("unix", outbound) })
	callers, err := net.Listen("unix", inbound)
	if err != nil {
		return err
	}
	go relay.Serve(callers, func(caller net.Conn) (net.Conn, error) { return dialProgram(caller, spec.IP) })
	return nil
}

func configure(device string, operation uint, fill func(*unix.Ifreq) error) error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq(device)
	if err != nil {
		return err
	}
	if err := fill(request); err != nil {
		return err
	}
	return unix.IoctlIfreq(socket, operation, request)
}

// dialProgram tries loopback too, since a program that is meant for a workstation often listens only there.
func dialProgram(caller net.Conn, ip netip.Addr) (net.Conn, error) {
	var port uint16
	if err := binary.Read(caller, binary.BigEndian, &port); err != nil {
		return nil, err
	}
	program, err := net.Dial("tcp", netip.AddrPortFrom(ip, port).String())
	if err != nil {
		program, err = net.Dial("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	}
	if err == nil {
		_, _ = caller.Write([]byte{1}) // The relay ends at once if the caller has left.
	}
	return program, err
}
