package kube

import (
	"net/netip"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"
)

// ReadyEndpoints are the addresses to which a slice sends the calls to one port of its Service.
func ReadyEndpoints(slice *discoveryv1.EndpointSlice, portName string) (ready []netip.AddrPort) {
	for _, port := range slice.Ports {
		if ptr.Deref(port.Name, "") != portName || port.Port == nil {
			continue
		}
		for _, endpoint := range slice.Endpoints {
			if ip, err := netip.ParseAddr(endpoint.Addresses[0]); err == nil && ptr.Deref(endpoint.Conditions.Ready, true) {
				ready = append(ready, netip.AddrPortFrom(ip, uint16(*port.Port)))
			}
		}
	}
	return ready
}
