// Package watch repeats doctor's look, and serves its result to Prometheus.
package watch

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/pipeline/internal/survey"
)

// Run shows the first look, and each that differs from the one before, until ctx ends. A scrape causes no look.
func Run(
	ctx context.Context, log io.Writer, address string, interval time.Duration,
	look func(context.Context) survey.Survey, show func(survey.Survey) error,
) error {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	var latest atomic.Pointer[prometheus.Registry]
	latest.Store(prometheus.NewRegistry())
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		promhttp.HandlerFor(latest.Load(), promhttp.HandlerOpts{}).ServeHTTP(w, r)
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	defer server.Close()
	go server.Serve(l) //nolint:errcheck // It serves until it is closed.
	fmt.Fprintf(log, "metrics: http://%s/metrics\n", l.Addr())
	shown := ""
	for {
		began := time.Now()
		s := look(ctx)
		if ctx.Err() != nil {
			return nil
		}
		latest.Store(metrics(s, time.Since(began)))
		if now := fingerprint(s); now != shown {
			shown = now
			if err := show(s); err != nil {
				return err
			}
		}
		if !poll.Pause(ctx, interval) {
			return nil
		}
	}
}

// fingerprint leaves out the words of evidence and errors, which differ each time.
func fingerprint(s survey.Survey) string {
	parts := []string{fmt.Sprint(s.Checked)}
	for _, d := range s.Diagnoses {
		for _, f := range d.Findings {
			parts = append(parts, fmt.Sprint(f.Cause, f.Subject, f.Escalate))
		}
	}
	// What is pending comes and goes with every rollout, so only its presence counts.
	parts = append(parts, fmt.Sprint(len(s.Diagnoses) == 0 && len(s.Pending) > 0))
	slices.Sort(parts)
	return strings.Join(parts, "\n")
}

func metrics(s survey.Survey, took time.Duration) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		g := prometheus.NewGaugeVec(prometheus.GaugeOpts{Namespace: "relapse", Name: name, Help: help}, labels)
		registry.MustRegister(g)
		return g
	}
	findings := gauge("finding", "1 for each finding about the platform in the last look.", "cause", "subject", "escalate")
	// A tenant's trouble has a metric of its own, so that an alert on relapse_finding does not page the platform's team for it.
	tenants := gauge("workload_finding", "1 for each finding about a tenant's workload in the last look.", "cause", "subject", "escalate")
	for _, d := range s.Diagnoses {
		vector := findings
		if d.Workload {
			vector = tenants
		}
		for _, f := range d.Findings {
			vector.WithLabelValues(string(f.Cause), strings.ToValidUTF8(f.Subject, "?"), strconv.FormatBool(f.Escalate)).Set(1)
		}
	}
	checked := gauge("system_checked", "Whether a configured system could be checked in the last look.", "system")
	for _, system := range s.Checked {
		checked.WithLabelValues(system).Set(1)
	}
	for _, gap := range s.NotChecked {
		if gap.Configured {
			checked.WithLabelValues(gap.System).Set(0)
		}
	}
	gauge("look_duration_seconds", "How long the last look took.").WithLabelValues().Set(took.Seconds())
	gauge("look_timestamp_seconds", "When the last look ended.").WithLabelValues().SetToCurrentTime()
	return registry
}
