package program

import (
	"context"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// ServeMetrics serves a registry until ctx ends. A failure is only logged, since the program's own work does not depend on it.
func (p *Process) ServeMetrics(ctx context.Context, port uint16, registry *prometheus.Registry) {
	err := p.Serve(ctx, port, &http.Server{Handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{})}, 0)
	if err != nil && ctx.Err() == nil {
		p.Log().Debug("serve metrics", "error", err)
	}
}
