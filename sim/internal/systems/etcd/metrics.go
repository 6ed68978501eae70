package etcd

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	grpcprometheus "github.com/grpc-ecosystem/go-grpc-middleware/providers/prometheus"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"go.etcd.io/etcd/api/v3/version"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/etcdhttp"
	"go.etcd.io/etcd/server/v3/storage"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"
)

// memberMetrics replaces etcd's /metrics. etcd keeps its metrics in globals, which the members of one process would
// overwrite for each other. What cannot be read from one member is left out.
// The names are those of https://etcd.io/docs/v3.6/metrics/.
type memberMetrics struct {
	registry *prometheus.Registry
	handler  http.Handler
	// warnings has the counters that etcd raises whenever it logs a message with this beginning.
	warnings map[string]prometheus.Counter
	// id is the member's, once it runs.
	id atomic.Pointer[string]
	// syncs and commits are empty until timed is true.
	syncs, commits prometheus.Histogram
	timed          atomic.Bool
}

// instrument makes the member that starts from this configuration serve metrics of its own.
func instrument(config *embed.Config) *memberMetrics {
	m := &memberMetrics{registry: prometheus.NewRegistry()}
	counter := func(name, help string) prometheus.Counter {
		return promauto.With(m.registry).NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	m.warnings = map[string]prometheus.Counter{
		"leader failed to send out heartbeat": counter("etcd_server_heartbeat_send_failures_total", "Heartbeats that were sent late."),
		"apply request took too long":         counter("etcd_server_slow_apply_total", "Requests that were applied slowly."),
	}
	histogram := func(name, help string) prometheus.Histogram {
		options := prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.001, 2, 14)}
		return promauto.With(m.registry).NewHistogram(options)
	}
	m.syncs = histogram("etcd_disk_wal_fsync_duration_seconds", "How long the write-ahead log took to sync.")
	m.commits = histogram("etcd_disk_backend_commit_duration_seconds", "How long the database took to commit.")
	calls := grpcprometheus.NewServerMetrics()
	m.registry.MustRegister(calls)
	counting := grpc.ChainUnaryInterceptor(calls.UnaryServerInterceptor())
	config.GRPCAdditionalServerOptions = append(config.GRPCAdditionalServerOptions, counting)
	m.handler = promhttp.HandlerFor(prometheus.Gatherers{m.registry, prometheus.GathererFunc(m.peerMetrics)}, promhttp.HandlerOpts{})
	config.UserHandlers = map[string]http.Handler{"/metrics": m.handler}
	return m
}

func (m *memberMetrics) countWarning(entry zapcore.Entry) error {
	for beginning, counter := range m.warnings {
		if strings.HasPrefix(entry.Message, beginning) {
			counter.Inc()
		}
	}
	return nil
}

// peerMetrics takes the member's series from etcd's globals. One that names only the remote peer has what both others saw of it.
func (m *memberMetrics) peerMetrics() (kept []*dto.MetricFamily, _ error) {
	id := m.id.Load()
	if id == nil {
		return nil, nil
	}
	isOthers := func(series *dto.Metric) bool {
		return slices.ContainsFunc(series.Label, func(label *dto.LabelPair) bool {
			return label.GetName() == "Local" && label.GetValue() != *id || label.GetName() == "To" && label.GetValue() == *id
		})
	}
	families, err := prometheus.DefaultGatherer.Gather()
	for _, family := range families {
		switch strings.TrimPrefix(family.GetName(), "etcd_network_") {
		case "active_peers", "disconnected_peers_total", "peer_round_trip_time_seconds", "peer_sent_failures_total":
			family.Metric = slices.DeleteFunc(family.Metric, isOthers)
			if len(family.Metric) > 0 {
				kept = append(kept, family)
			}
		}
	}
	return kept, err
}

// MetricsHandler answers as the port of --listen-metrics-urls does.
func (m *Member) MetricsHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		e := m.server.Load()
		if e == nil {
			panic(http.ErrAbortHandler)
		}
		mux := http.NewServeMux()
		mux.Handle("/metrics", m.metrics.Load().handler)
		etcdhttp.HandleHealth(e.GetLogger(), mux, e.Server)
		mux.ServeHTTP(w, r)
	})
}

// follow adds the values that are read from the running server.
func (m *memberMetrics) follow(server *etcdserver.EtcdServer) {
	m.id.Store(new(server.MemberID().String()))
	factory := promauto.With(m.registry)
	gauge := func(name, help string, read func() int64) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(read()) })
	}
	flag := func(name, help string, read func() bool) {
		gauge(name, help, func() int64 {
			if read() {
				return 1
			}
			return 0
		})
	}
	flag("etcd_server_has_leader", "1 if the member knows a leader.", func() bool { return server.Lead() != 0 })
	flag("etcd_server_is_leader", "1 if the member leads.", func() bool { return server.Leader() == server.MemberID() })
	gauge("etcd_server_proposals_committed_total", "The committed index.", func() int64 { return int64(server.CommittedIndex()) })
	gauge("etcd_server_proposals_applied_total", "The applied index.", func() int64 { return int64(server.AppliedIndex()) })
	gauge("etcd_mvcc_db_total_size_in_bytes", "The size of the database.", func() int64 { return server.Backend().Size() })
	gauge("etcd_mvcc_db_total_size_in_use_in_bytes", "The part of it in use.", func() int64 { return server.Backend().SizeInUse() })
	gauge("etcd_debugging_mvcc_current_revision", "The store's revision.", func() int64 { return server.KV().Rev() })
	gauge("etcd_server_quota_backend_bytes", "The database's quota.", func() int64 {
		if server.Cfg.QuotaBackendBytes == 0 {
			return storage.DefaultQuotaBytes
		}
		return server.Cfg.QuotaBackendBytes
	})
	for name, labels := range map[string]prometheus.Labels{
		"etcd_server_id":      {"server_id": server.MemberID().String()},
		"etcd_server_version": {"server_version": version.Version},
	} {
		factory.NewGauge(prometheus.GaugeOpts{Name: name, Help: "1, with the value as a label.", ConstLabels: labels}).Set(1)
	}
	var changes atomic.Int64
	factory.NewCounterFunc(prometheus.CounterOpts{Name: "etcd_server_leader_changes_seen_total", Help: "Leader changes since the start."},
		func() float64 { return float64(changes.Load()) })
	go func() {
		for {
			select {
			case <-server.LeaderChangedNotify():
				changes.Add(1)
			case <-server.StoppingNotify():
				return
			}
		}
	}()
}
