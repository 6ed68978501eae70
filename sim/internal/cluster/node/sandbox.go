package node

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/relapse-harness/relapse/sim/internal/backend"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
)

// LeaseFolder is where the CNI plugin host-local keeps one file for each address that it has given out:
// https://github.com/containernetworking/plugins/blob/main/plugins/ipam/host-local/backend/disk/backend.go
const LeaseFolder = "/var/lib/cni/networks/k8s-pod-network/"

// podAddresses is how many a node has. The first address of its range is the gateway's.
const podAddresses = 253

// SetSandboxError makes the node's network plugin refuse new pods, or work again with nil.
func (n *Node) SetSandboxError(err error) {
	n.mu.Lock()
	n.sandboxErr = err
	n.mu.Unlock()
	n.wakePods()
}

// createSandbox gives a pod its resolv.conf and its place in the network, until release is called.
func (p *pod) createSandbox() (release func(), err error) {
	dns, err := p.resolvConf()
	if err != nil {
		return nil, err
	}
	n, spec := p.node, p.latest.Load()
	place, release := n.Place(), func() {}
	if !spec.Spec.HostNetwork {
		id := backend.SandboxID(spec.Namespace, spec.Name)
		ip, err := n.lease(id)
		if err != nil {
			return nil, fmt.Errorf("rpc error: code = Unknown desc = failed to setup network for sandbox %q: %w", id, err)
		}
		leave := n.Network.Join(ip, network.Member{Node: n.name, Pod: p.latest.Load})
		place, release = network.Place{Node: n.name, IP: ip}, func() {
			leave()
			n.endLease(id, ip)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.place, p.dns = place, dns
	return release, nil
}

func (n *Node) podAddress(host byte) netip.Addr {
	return netip.AddrFrom4([4]byte{10, 244, byte(n.index), host})
}

// lease takes the next address that has no file, whatever is in the files.
func (n *Node) lease(sandbox string) (netip.Addr, error) {
	const failed = `plugin type="bridge" failed (add): failed to allocate for range 0: `
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.sandboxErr != nil {
		return netip.Addr{}, n.sandboxErr
	}
	files := n.host.Load()
	for range podAddresses {
		n.lastHost = n.lastHost%podAddresses + 1
		ip := n.podAddress(n.lastHost + 1)
		if _, err := files.Stat(LeaseFolder + ip.String()); err == nil {
			continue
		}
		if n.addresses[ip] {
			n.NotModelled("two pods with one address are not modelled: an address in use was passed over, although its lease is gone")
			continue
		}
		if err := files.WriteFile(LeaseFolder+ip.String(), []byte(sandbox+"\r\neth0")); err != nil {
			_ = files.Remove(LeaseFolder + ip.String()) // It may not have been made.
			return netip.Addr{}, fmt.Errorf(failed+"write %s%s: %w", LeaseFolder, ip, err)
		}
		_ = files.WriteFile(LeaseFolder+"last_reserved_ip.0", []byte(ip.String())) // It is only there to be seen.
		n.addresses[ip] = true
		return ip, nil
	}
	return netip.Addr{}, fmt.Errorf(failed+"no IP addresses available in range set: %s-%s", n.podAddress(1), n.podAddress(254))
}

func (n *Node) endLease(sandbox string, ip netip.Addr) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.addresses, ip)
	files := n.host.Load()
	if holder, err := files.ReadFile(LeaseFolder + ip.String()); err == nil && strings.HasPrefix(string(holder), sandbox) {
		_ = files.Remove(LeaseFolder + ip.String()) // Somebody else has just done it.
	}
}
