package network

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

// The cluster's addresses, on both backends.
const (
	ServiceCIDR = "172.30.0.0/16"
	APIServerIP = "172.30.0.1"
	PodCIDR     = "10.244.0.0/16"
)

// Dialer returns what a pod's net.Dialer would do: Go's own resolver, with the pod's search list.
func (n *Network) Dialer(from Place, namespace string) func(ctx context.Context, network, address string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		host, portText, err := net.SplitHostPort(address)
		if err != nil {
			return nil, err
		}
		port, err := strconv.ParseUint(portText, 10, 16)
		if err != nil {
			return nil, err
		}
		ips, err := n.lookup(ctx, from, namespace, host)
		if err != nil {
			return nil, &net.OpError{Op: "dial", Net: network, Err: err}
		}
		for _, ip := range ips {
			var c net.Conn
			if c, err = n.Dial(ctx, from, netip.AddrPortFrom(ip.Unmap(), uint16(port))); err == nil {
				return c, nil
			}
		}
		return nil, err
	}
}

// lookup asks only for rooted names, and corrects the server in an error, because
// Go reads the host's resolv.conf even when it is told whom to dial.
func (n *Network) lookup(ctx context.Context, from Place, namespace, host string) (ips []netip.Addr, err error) {
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{ip}, nil
	}
	server := netip.AddrPortFrom(netip.MustParseAddr(fixture.DNSIP), 53)
	resolver := &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return n.Dial(ctx, from, server)
	}}
	suffixes := []string{"." + namespace + ".svc.cluster.local.", ".svc.cluster.local.", ".cluster.local.", "."}
	if strings.HasSuffix(strings.TrimSuffix(host, "."), ".cluster.local") {
		suffixes = []string{"."}
	}
	for _, suffix := range suffixes {
		ips, err = resolver.LookupNetIP(ctx, "ip4", strings.TrimSuffix(host, ".")+suffix)
		failure, failed := errors.AsType[*net.DNSError](err)
		if !failed {
			return ips, err
		}
		failure.Name, failure.Server = host, server.String()
		if !failure.IsNotFound {
			break
		}
	}
	return nil, err
}
