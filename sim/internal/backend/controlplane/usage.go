package controlplane

import (
	"context"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync/atomic"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/discovery/aggregated"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/tools/cache"

	"github.com/relapse-harness/relapse/internal/protocol/self"
)

const (
	metricsGroup   = "metrics.k8s.io"
	metricsVersion = "v1beta1"
)

var toPlatform = &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", self.UsageSocket)
}}

// serveResourceMetrics stands in for metrics-server, with what the platform knows of the pods' use.
// It has no APIService, so that a scenario can register its own. It then gives way for good:
// otherwise deleting a broken APIService would seem to repair kubectl top.
func serveResourceMetrics(s *server.GenericAPIServer, apiServices cache.SharedIndexInformer) error {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "platform"})
	proxy.Transport = toPlatform
	var replaced atomic.Bool
	s.Handler.NonGoRestfulMux.UnlistedHandlePrefix("/apis/"+metricsGroup+"/",
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if replaced.Load() {
				http.NotFound(w, r)
				return
			}
			proxy.ServeHTTP(w, r)
		}))

	discovery := s.AggregatedDiscoveryGroupManager.WithSource(aggregated.BuiltinSource)
	discovery.AddGroupVersion(metricsGroup, apidiscoveryv2.APIVersionDiscovery{
		Version:   metricsVersion,
		Freshness: apidiscoveryv2.DiscoveryFreshnessCurrent,
		Resources: []apidiscoveryv2.APIResourceDiscovery{
			metricsResource("nodes", "NodeMetrics", apidiscoveryv2.ScopeCluster),
			metricsResource("pods", "PodMetrics", apidiscoveryv2.ScopeNamespace),
		},
	})
	_, err := apiServices.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(obj any) {
		service, err := meta.Accessor(obj)
		// An APIService is named version.group.
		if err == nil && schema.ParseGroupResource(service.GetName()).Group == metricsGroup {
			replaced.Store(true)
			discovery.RemoveGroup(metricsGroup)
		}
	}})
	return err
}

func metricsResource(name, kind string, scope apidiscoveryv2.ResourceScope) apidiscoveryv2.APIResourceDiscovery {
	return apidiscoveryv2.APIResourceDiscovery{
		Resource: name, Scope: scope, Verbs: []string{"get", "list"},
		ResponseKind: &metav1.GroupVersionKind{Group: metricsGroup, Version: metricsVersion, Kind: kind},
	}
}
