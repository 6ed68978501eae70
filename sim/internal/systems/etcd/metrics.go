package etcd

import (
	"net/http"
	"sync/atomic"

	grpcprometheus "github.com/grpc-ecosystem/go-grpc-middleware/providers/prometheus"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.etcd.io/etcd/api/v3/version"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/storage"
	"google.golang.org/grpc"
)

// memberMetrics replaces etcd's /metrics. etcd keeps its metrics in globals, which the members of one process would
// overwrite for each other. What cannot be read from one member, such as its disk latency, is left out.
// The names are those of https://etcd.io/docs/v3.6/metrics/.
type memberMetrics struct{ registry *prometheus.Registry }

// instrument makes the member that starts from this configuration serve metrics of its own.
func instrument(config *embed.Config) memberMetrics {
	registry := prometheus.NewRegistry()
	calls := grpcprometheus.NewServerMetrics()
	registry.MustRegister(calls)
	counting := grpc.ChainUnaryInterceptor(calls.UnaryServerInterceptor())
	config.GRPCAdditionalServerOptions = append(config.GRPCAdditionalServerOptions, counting)
	config.UserHandlers = map[string]http.Handler{"/metrics": promhttp.HandlerFor(registry, promhttp.HandlerOpts{})}
	return memberMetrics{registry}
}

// follow adds the values that are read from the running server.
func (m memberMetrics) follow(server *etcdserver.EtcdServer) {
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
