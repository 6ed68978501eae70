package dns

import (
	"context"
	"time"

	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/pkg/dnstest"
	"github.com/coredns/coredns/plugin/pkg/rcode"
	"github.com/coredns/coredns/request"
	miekg "github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

// countQueries stands in for the prometheus plugin, whose counters are globals that the pods of one process would share.
// It goes first in the chain. The names and labels are those of https://coredns.io/plugins/metrics/.
func countQueries(ctx context.Context, p *program.Process) plugin.Plugin {
	registry := prometheus.NewRegistry()
	go p.ServeMetrics(ctx, wire.DNSMetricsPort, registry)
	build := prometheus.GaugeOpts{Name: "coredns_build_info", Help: "The version.", ConstLabels: prometheus.Labels{"version": p.Tag}}
	promauto.With(registry).NewGauge(build).Set(1)
	factory := promauto.With(prometheus.WrapRegistererWith(prometheus.Labels{"server": "dns://:53", "zone": "."}, registry))
	requests := factory.NewCounterVec(prometheus.CounterOpts{Name: "coredns_dns_requests_total", Help: "Queries received."},
		[]string{"proto", "family", "type"})
	responses := factory.NewCounterVec(prometheus.CounterOpts{Name: "coredns_dns_responses_total", Help: "Answers, by their code."},
		[]string{"rcode"})
	duration := factory.NewHistogram(prometheus.HistogramOpts{
		Name: "coredns_dns_request_duration_seconds", Help: "The time to answer.", Buckets: plugin.TimeBuckets,
	})
	return func(next plugin.Handler) plugin.Handler {
		return plugin.HandlerFunc(func(ctx context.Context, w miekg.ResponseWriter, query *miekg.Msg) (int, error) {
			recorder := dnstest.NewRecorder(w)
			status, err := plugin.NextOrFailure("prometheus", next, ctx, recorder, query)
			code := recorder.Rcode
			if !plugin.ClientWrite(status) {
				code = status
			}
			state := request.Request{W: w, Req: query}
			requests.WithLabelValues(state.Proto(), "1", state.Type()).Inc()
			responses.WithLabelValues(rcode.ToString(code)).Inc()
			duration.Observe(time.Since(recorder.Start).Seconds())
			return status, err
		})
	}
}
