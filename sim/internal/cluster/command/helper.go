package command

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/relapse-harness/relapse/internal/judge/sandbox"
	"github.com/relapse-harness/relapse/internal/plumbing/confine"
	"github.com/relapse-harness/relapse/internal/plumbing/relay"
	"github.com/relapse-harness/relapse/internal/protocol/rundir"
	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
)

// Main is the helper: the first process in the namespaces. When it ends, the kernel kills every other one.
func Main() (status int, err error) {
	// Started by hand, it would change the machine's own mounts and addresses.
	if os.Getpid() != 1 {
		return 0, errors.New("only relapse itself starts a pod's command")
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	syscall.CloseOnExec(failureDescriptor)
	failure := os.NewFile(failureDescriptor, "failure")
	cmd, err := startProgram()
	if err != nil {
		fmt.Fprint(failure, err)
		return 1, nil
	}
	failure.Close()
	go func() { _ = cmd.Process.Signal(<-signals) }()
	_ = cmd.Wait() // The status says it all.
	return exitStatus(cmd.ProcessState), nil
}

func startProgram() (*exec.Cmd, error) {
	var spec Spec
	if err := json.NewDecoder(os.Stdin).Decode(&spec); err != nil {
		return nil, fmt.Errorf("read what to run: %w", err)
	}
	self.ExitWithParent()
	callers, err := net.Listen("unix", inbound)
	if err != nil {
		return nil, fmt.Errorf("listen for the platform: %w", err)
	}
	runtime.LockOSThread()
	if err := spec.layout().Enter(-1); err != nil {
		return nil, fmt.Errorf("make the container: %w", err)
	}
	api, err := net.Listen("tcp", net.JoinHostPort(network.APIServerIP, apiServerPort))
	if err != nil {
		return nil, fmt.Errorf("listen for calls to the API server: %w", err)
	}
	go relay.Serve(api, func(net.Conn) (net.Conn, error) { return net.Dial("unix", "/run/"+outbound) })
	go relay.Serve(callers, func(caller net.Conn) (net.Conn, error) { return dialProgram(caller, spec.IP) })
	cmd := exec.Command(spec.Path, spec.Args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = spec.Env, os.Stdout, os.Stderr
	// A read-only mount would still let the program use the machine's sockets and named pipes, such as a container engine's.
	policy := confine.Policy{Files: confine.Files{Write: []string{"/dev", "/run", "/tmp", "/var/tmp"}}, OwnNetwork: true}
	for _, m := range spec.Mounts {
		policy.Write = append(policy.Write, m.Target)
	}
	return cmd, policy.Start(confine.Observer{}, cmd.Start)
}

// ownFolders are not the machine's. Its /run has the sockets of services such as a container engine and a resolver.
var ownFolders = []string{"/dev", "/proc", "/run", "/tmp", "/var/run", "/var/tmp"}

func (s Spec) layout() *sandbox.Layout {
	layout := &sandbox.Layout{
		Dir: s.Dir, Hostname: s.Hostname[:min(len(s.Hostname), 63)], Links: map[string]string{},
		Addresses: []netip.Addr{s.IP, netip.MustParseAddr(network.APIServerIP)},
		Rules: []sandbox.Rule{
			{Path: "/run", Access: sandbox.Private}, {Path: "/tmp", Access: sandbox.Private}, {Path: "/var/tmp", Access: sandbox.Private},
			{Path: os.Getenv(rundir.Variable), Access: sandbox.Hidden},
			{Path: "/run/" + outbound, Access: sandbox.Write, From: outbound},
		},
	}
	for _, path := range append([]string{"/", s.Dir, filepath.Dir(s.Path)}, s.Named...) {
		if filepath.IsAbs(path) {
			s.show(layout, filepath.Clean(path))
		}
	}
	for _, m := range s.Mounts {
		layout.Rules = append(layout.Rules, sandbox.Rule{Path: m.Target, Access: sandbox.Write, From: m.Source})
	}
	return layout
}

func (s Spec) leadsToMount(path string) bool {
	return slices.ContainsFunc(s.Mounts, func(m Mount) bool { return strings.HasPrefix(m.Target, path+"/") })
}

// show lets the program read a path. A mount point cannot be added to one of the machine's folders,
// so a folder on the way to a mount is shown entry by entry.
func (s Spec) show(layout *sandbox.Layout, path string) {
	if slices.ContainsFunc(s.Mounts, func(m Mount) bool { return m.Target == path }) {
		return
	}
	if !s.leadsToMount(path) && path != "/" && !slices.Contains(ownFolders, path) {
		layout.Rules = append(layout.Rules, sandbox.Rule{Path: path, Access: sandbox.Read})
		return
	}
	entries, _ := os.ReadDir(path) // What the user cannot read, the program need not see.
	for _, entry := range entries {
		name := filepath.Join(path, entry.Name())
		target, err := os.Readlink(name)
		switch {
		case slices.Contains(ownFolders, name):
		case err == nil && !s.leadsToMount(name):
			layout.Links[name] = target
		default:
			s.show(layout, name)
		}
	}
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
