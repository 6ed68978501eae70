package embedded

import (
	"net"
	"net/http"

	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
	"github.com/relapse-harness/relapse/sim/internal/cluster/standin"
)

// StandIns are those of a cluster that has started, with what they need to be started too.
func (c *Cluster) StandIns() (*standin.Site, *standin.Simulation) {
	controlPlane, _ := c.Nodes()
	return c.registry.StandIns, &standin.Simulation{
		Informers: c.nodes[0].Informers, Dial: c.resolver(controlPlane).Dial, Usage: c.usage(), Limit: c.limit,
		Listen: func() (net.Listener, error) {
			return c.Listen(network.Place{IP: standin.Podless.Addr()}, standin.Podless.Port())
		},
	}
}

// toStandIns turns the API server's calls to a site's production addresses aside, before they reach the egress proxy.
func (c *Cluster) toStandIns(egress http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.URL.Host = c.registry.StandIns.Route(r.URL.Host)
		egress.ServeHTTP(w, r)
	})
}
