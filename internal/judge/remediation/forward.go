package remediation

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"syscall"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/relapse-harness/relapse/internal/plumbing/relay"
)

// addresses are where the platform listens for the remediation.
func (c Config) addresses() ([]netip.AddrPort, error) {
	t := c.Target
	endpoints := slices.Clone(c.Reach)
	// The run tells the remediation of its other servers, such as Prometheus, in variables that a user cannot set.
	for _, setting := range c.Env {
		if key, value, _ := strings.Cut(setting, "="); strings.HasPrefix(key, "RELAPSE_") && strings.HasSuffix(key, "_URL") {
			endpoints = append(endpoints, value)
		}
	}
	if t.Kubernetes != nil {
		config, err := clientcmd.LoadFromFile(t.Kubernetes.Kubeconfig)
		if err != nil {
			return nil, fmt.Errorf("find the API server: %w", err)
		}
		for _, cluster := range config.Clusters {
			endpoints = append(endpoints, cluster.Server)
		}
	}
	if t.Etcd != nil {
		endpoints = append(endpoints, t.Etcd.Endpoints...)
	}
	if t.VCenter != nil {
		endpoints = append(endpoints, t.VCenter.URL)
	}
	if t.NSX != nil {
		endpoints = append(endpoints, t.NSX.URL)
	}
	for _, host := range t.Hosts {
		endpoints = append(endpoints, host.Address)
	}
	var addresses []netip.AddrPort
	for _, endpoint := range endpoints {
		address, err := loopbackAddress(endpoint)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses, nil
}

// loopbackAddress takes a URL or HOST:PORT.
func loopbackAddress(endpoint string) (netip.AddrPort, error) {
	hostPort := endpoint
	if parsed, err := url.Parse(endpoint); err == nil && parsed.Host != "" {
		hostPort = parsed.Host
	}
	address, err := netip.ParseAddrPort(strings.Replace(hostPort, "localhost:", "127.0.0.1:", 1))
	if err != nil || !address.Addr().Is4() || !address.Addr().IsLoopback() {
		return address, fmt.Errorf("the platform's address %s is not a port on 127.0.0.1", endpoint)
	}
	return address, nil
}

// forwarder carries each connection that is made inside a sandbox to the same address outside it.
type forwarder struct {
	// ours and theirs are the ends of the socket over which the sandbox sends its listeners.
	ours, theirs *os.File
	listeners    []net.Listener
}

func newForwarder() (*forwarder, error) {
	// macOS cannot make the sockets and mark them in one call.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, fmt.Errorf("make a socket to the sandbox: %w", err)
	}
	syscall.CloseOnExec(pair[0])
	syscall.CloseOnExec(pair[1])
	return &forwarder{ours: os.NewFile(uintptr(pair[0]), "sandbox"), theirs: os.NewFile(uintptr(pair[1]), "judge")}, nil
}

// serve takes the listeners, which the sandbox has sent by the time that its command starts.
func (f *forwarder) serve(count int) error {
	connection, err := net.FileConn(f.ours)
	if err != nil {
		return err
	}
	defer connection.Close()
	for range count {
		listener, err := receiveListener(connection.(*net.UnixConn))
		if err != nil {
			return fmt.Errorf("take a listener from the sandbox: %w", err)
		}
		f.listeners = append(f.listeners, listener)
		go relay.To(listener, listener.Addr().String())
	}
	return nil
}

func (f *forwarder) close() {
	f.ours.Close()
	f.theirs.Close()
	for _, listener := range f.listeners {
		listener.Close()
	}
}

func receiveListener(from *net.UnixConn) (net.Listener, error) {
	control := make([]byte, syscall.CmsgSpace(4))
	_, length, _, _, err := from.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	messages, err := syscall.ParseSocketControlMessage(control[:length])
	if err != nil || len(messages) != 1 {
		return nil, errors.Join(errors.New("no descriptor came"), err)
	}
	descriptors, err := syscall.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(descriptors[0]), "listener")
	defer file.Close()
	return net.FileListener(file)
}
