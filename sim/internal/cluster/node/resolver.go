package node

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
)

const mostNameServers = 3

// resolvConf is what the kubelet gives a new sandbox. A later change to the node's file does not reach the pod.
func (p *pod) resolvConf() (network.ResolvConf, error) {
	pod, kubelet := p.latest.Load(), p.node.settings.Load()
	var config network.ResolvConf
	if name := kubelet.ResolvConf; name != "" {
		content, err := p.node.host.Load().ReadFile(name)
		if err != nil {
			return config, err
		}
		config = network.ParseResolvConf(string(content))
	}
	switch policy := pod.Spec.DNSPolicy; {
	case policy == corev1.DNSNone:
		config = network.ResolvConf{}
	case policy == corev1.DNSDefault, pod.Spec.HostNetwork && policy != corev1.DNSClusterFirstWithHostNet, len(kubelet.ClusterDNS) == 0:
	default:
		inherited := config.Search
		config = network.InCluster(pod.Namespace)
		config.Servers, config.Search = slices.Clone(kubelet.ClusterDNS), appendNew(config.Search, inherited...)
	}
	if own := pod.Spec.DNSConfig; own != nil {
		addDNSConfig(&config, own)
	}
	if len(config.Servers) == 0 {
		config.Servers = []netip.Addr{netip.MustParseAddr("127.0.0.1")}
	}
	if len(config.Servers) > mostNameServers {
		config.Servers = config.Servers[:mostNameServers]
		p.warn("DNSConfigForming", "Nameserver limits were exceeded, some nameservers have been omitted, the applied nameserver line is: "+
			strings.Trim(fmt.Sprint(config.Servers), "[]"))
	}
	return config, nil
}

func addDNSConfig(config *network.ResolvConf, own *corev1.PodDNSConfig) {
	for _, server := range own.Nameservers {
		address, _ := netip.ParseAddr(server) // The API server has checked it.
		config.Servers = appendNew(config.Servers, address)
	}
	config.Search = appendNew(config.Search, own.Searches...)
	for _, option := range own.Options {
		config.Options = slices.DeleteFunc(config.Options, func(old string) bool { return strings.HasPrefix(old+":", option.Name+":") })
		written := option.Name
		if option.Value != nil {
			written += ":" + *option.Value
		}
		config.Options = append(config.Options, written)
	}
}

func appendNew[T comparable](list []T, more ...T) []T {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

func (p *pod) resolver() network.Resolver {
	p.mu.Lock()
	r := network.Resolver{Network: p.node.Network, From: p.place, ResolvConf: p.dns}
	p.mu.Unlock()
	r.Hosts = map[string]netip.Addr{p.hostname(): r.From.IP}
	for _, alias := range p.latest.Load().Spec.HostAliases {
		for _, name := range alias.Hostnames {
			r.Hosts[name], _ = netip.ParseAddr(alias.IP) // The API server has checked it.
		}
	}
	return r
}
