package network

import (
	"math/rand/v2"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

var nodeCIDR = netip.MustParsePrefix(wire.NodeNetwork)

// Services does kube-proxy's job: it maps a Service's address to a ready endpoint.
func Services(factory informers.SharedInformerFactory) func(netip.AddrPort) (netip.AddrPort, bool) {
	services, endpointSlices := factory.Core().V1().Services().Lister(), factory.Discovery().V1().EndpointSlices().Lister()
	return func(addr netip.AddrPort) (netip.AddrPort, bool) {
		// Listing a cache cannot fail.
		all, _ := services.List(labels.Everything())
		ip := addr.Addr().String()
		var ready []netip.AddrPort
		for _, service := range all {
			for _, port := range service.Spec.Ports {
				byClusterIP := service.Spec.ClusterIP == ip && port.Port == int32(addr.Port())
				byNodePort := port.NodePort == int32(addr.Port()) && nodeCIDR.Contains(addr.Addr())
				if !byClusterIP && !byNodePort || port.Protocol != corev1.ProtocolTCP {
					continue
				}
				ofService := labels.Set{discoveryv1.LabelServiceName: service.Name}.AsSelector()
				owned, _ := endpointSlices.EndpointSlices(service.Namespace).List(ofService)
				for _, slice := range owned {
					ready = append(ready, kube.ReadyEndpoints(slice, port.Name)...)
				}
			}
		}
		if len(ready) == 0 {
			return netip.AddrPort{}, false
		}
		return ready[rand.IntN(len(ready))], true
	}
}
