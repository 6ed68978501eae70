package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

// The cluster's addresses, on both backends.
const (
	ServiceCIDR = "172.30.0.0/16"
	APIServerIP = "172.30.0.1"
	PodCIDR     = "10.244.0.0/16"
)

// APIServerEndpoint is the address behind the kubernetes Service on the virtual network.
var APIServerEndpoint = netip.MustParseAddrPort("10.0.0.10:6443")

// LookupTimeout is how long a pod waits for a name server to which its packets are dropped.
const LookupTimeout = 2 * time.Second

// Resolver is a process's view of the network: its place, its resolv.conf and its hosts file.
type Resolver struct {
	Network *Network
	From    Place
	// ResolvConf has no server for a node's own processes, which know only the names in Hosts.
	ResolvConf
	Hosts map[string]netip.Addr
	// apiServer tells the API server from the other processes of its node, for the firewalls.
	apiServer bool
}

// Resolver is what a pod in that namespace has by default.
func (n *Network) Resolver(from Place, namespace string) Resolver {
	return Resolver{Network: n, From: from, ResolvConf: InCluster(namespace)}
}

// InCluster is the resolv.conf of a pod in that namespace, before its node's search domains are added.
func InCluster(namespace string) ResolvConf {
	return ResolvConf{
		Servers: []netip.Addr{netip.MustParseAddr(fixture.DNSIP)}, Options: []string{"ndots:5"},
		Search: []string{namespace + ".svc.cluster.local", "svc.cluster.local", "cluster.local"},
	}
}

// Dial does what the process's net.Dialer would.
func (r Resolver) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil, err
	}
	ips, err := r.Lookup(ctx, host)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: err}
	}
	protocol := corev1.ProtocolTCP
	if strings.HasPrefix(network, "udp") {
		protocol = corev1.ProtocolUDP
	}
	for _, ip := range ips {
		if ip.IsLoopback() || ip.IsUnspecified() {
			ip = r.From.IP
		}
		var c net.Conn
		to := netip.AddrPortFrom(ip.Unmap(), uint16(port))
		c, err = r.Network.dial(ctx, flow{from: r.From, to: to, protocol: protocol, fromAPIServer: r.apiServer})
		if err == nil {
			return c, nil
		}
	}
	return nil, err
}

// Lookup asks each name server in turn, until one knows the name or denies it.
func (r Resolver) Lookup(ctx context.Context, host string) (ips []netip.Addr, err error) {
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{ip}, nil
	}
	if host == "localhost" || host == "" {
		return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
	}
	if ip, ok := r.Hosts[host]; ok {
		return []netip.Addr{ip}, nil
	}
	failure := &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
	for _, server := range r.Servers {
		ips, err = r.ask(ctx, netip.AddrPortFrom(server, 53), host)
		if !errors.As(err, &failure) {
			return ips, err
		}
		if failure.IsNotFound {
			break
		}
	}
	return nil, failure
}

// ask uses Go's own resolver. It asks only for rooted names, and corrects the server in an error,
// because Go reads the host's resolv.conf even when it is told whom to dial.
func (r Resolver) ask(ctx context.Context, server netip.AddrPort, host string) (ips []netip.Addr, err error) {
	query := flow{from: r.From, to: server, protocol: corev1.ProtocolUDP}
	if server.Addr().IsLoopback() {
		query.to = netip.AddrPortFrom(r.From.IP, server.Port())
	}
	if r.dropped(ctx, query) {
		problem := fmt.Sprintf("read udp %s:49152->%s: i/o timeout", r.From.IP, server)
		return nil, &net.DNSError{Err: problem, Name: host, Server: server.String(), IsTimeout: true}
	}
	resolver := &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return r.Network.dial(ctx, query)
	}}
	for _, name := range r.candidates(host) {
		ips, err = resolver.LookupNetIP(ctx, "ip4", name)
		failure, failed := errors.AsType[*net.DNSError](err)
		if !failed {
			return ips, err
		}
		failure.Name, failure.Server = host, server.String()
		// A server that fails on one domain, as when its upstream is down, may still know the next.
		if !failure.IsNotFound && failure.Err != "server misbehaving" {
			break
		}
	}
	return nil, err
}

// dropped keeps the wait for a blocked server from depending on the timeouts in this machine's resolv.conf.
func (r Resolver) dropped(ctx context.Context, query flow) bool {
	ctx, cancel := context.WithTimeout(ctx, LookupTimeout)
	defer cancel()
	_, err := r.Network.route(ctx, query)
	return errors.Is(err, os.ErrDeadlineExceeded)
}
