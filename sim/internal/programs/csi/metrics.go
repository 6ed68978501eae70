package csi

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

// operations times each attach and detach. The zero value counts nothing. The names and labels are those of
// https://github.com/kubernetes-sigs/vsphere-csi-driver/blob/master/pkg/common/prometheus/metrics.go.
type operations struct{ seconds *prometheus.HistogramVec }

func serveMetrics(ctx context.Context, p *program.Process) operations {
	registry := prometheus.NewRegistry()
	go p.ServeMetrics(ctx, wire.CSIMetricsPort, registry)
	factory := promauto.With(registry)
	info := prometheus.GaugeOpts{Name: "vsphere_csi_info", Help: "The version.", ConstLabels: prometheus.Labels{"version": p.Tag}}
	factory.NewGauge(info).Set(1)
	return operations{factory.NewHistogramVec(prometheus.HistogramOpts{
		Name: "vsphere_csi_volume_ops_histogram", Help: "The seconds that volume operations took.",
		Buckets: []float64{1, 2, 3, 4, 5, 7, 10, 12, 15, 18, 20, 25, 30, 60, 120, 180, 300},
	}, []string{"voltype", "optype", "status"})}
}

func (o operations) observe(operation string, do func() error) error {
	began := time.Now()
	err := do()
	status := "pass"
	if err != nil {
		status = "fail"
	}
	if o.seconds != nil {
		o.seconds.WithLabelValues("block", operation, status).Observe(time.Since(began).Seconds())
	}
	return err
}
