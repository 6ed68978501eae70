package alerts

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

const (
	// maxSteps is Prometheus's own limit on the points of a range query.
	maxSteps = 11000
	// maxQueries is how many of the remediation's queries run at once.
	maxQueries = 2
)

// serve starts the read-only part of https://prometheus.io/docs/prometheus/latest/querying/api/ on loopback.
func (w *Watch) serve() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return fmt.Errorf("listen for Prometheus queries: %w", err)
	}
	slots := make(chan struct{}, maxQueries)
	mux := http.NewServeMux()
	mux.HandleFunc("/-/ready", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/-/healthy", func(http.ResponseWriter, *http.Request) {})
	mux.Handle("/api/v1/query", answer(slots, w.instantQuery))
	mux.Handle("/api/v1/query_range", answer(slots, w.rangeQuery))
	mux.Handle("/api/v1/alerts", answer(slots, w.activeAlerts))
	mux.Handle("/api/v1/series", answer(slots, w.series))
	mux.Handle("/api/v1/labels", answer(slots, w.labelNames))
	mux.Handle("/api/v1/label/{name}/values", answer(slots, w.labelValues))
	w.url = "http://" + listener.Addr().String()
	w.server = &http.Server{Handler: mux, ReadTimeout: time.Minute}
	go w.server.Serve(listener) //nolint:errcheck // It serves until Finish closes it.
	return nil
}

func answer[T any](slots chan struct{}, handle func(*http.Request) (T, error)) http.HandlerFunc {
	return func(out http.ResponseWriter, request *http.Request) {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		case <-request.Context().Done():
			return
		}
		var reply struct {
			Status    string `json:"status"`
			Data      *T     `json:"data,omitempty"`
			ErrorType string `json:"errorType,omitempty"`
			Error     string `json:"error,omitempty"`
		}
		request.Body = http.MaxBytesReader(out, request.Body, maxQueryBytes)
		data, err := handle(request)
		_, ran := errors.AsType[executionError](err)
		out.Header().Set("Content-Type", "application/json")
		switch {
		case err == nil:
			reply.Status, reply.Data = "success", &data
		case ran:
			reply.Status, reply.ErrorType, reply.Error = "error", "execution", err.Error()
			out.WriteHeader(http.StatusUnprocessableEntity)
		default:
			reply.Status, reply.ErrorType, reply.Error = "error", "bad_data", err.Error()
			out.WriteHeader(http.StatusBadRequest)
		}
		_ = json.NewEncoder(out).Encode(reply) // It fails only if the client has gone.
	}
}

type queryResult struct {
	Type   parser.ValueType `json:"resultType"`
	Result json.RawMessage  `json:"result"`
}

func (w *Watch) instantQuery(request *http.Request) (queryResult, error) {
	now := *w.latest.Load()
	at := now.at
	if request.FormValue("time") != "" {
		asked, err := parseTime(request, "time")
		if err != nil {
			return queryResult{}, err
		}
		// A caller's "now" lies after the last round.
		if asked.Before(at) {
			at = asked
		}
	}
	short, err := now.clock.rewrite(request.FormValue("query"))
	if err != nil {
		return queryResult{}, err
	}
	query, err := now.engine.NewInstantQuery(request.Context(), now.store, now.options(), short, at)
	if err != nil {
		return queryResult{}, err
	}
	return execute(request, query)
}

func (w *Watch) rangeQuery(request *http.Request) (queryResult, error) {
	now := *w.latest.Load()
	start, startErr := parseTime(request, "start")
	end, endErr := parseTime(request, "end")
	step, stepErr := parseStep(request.FormValue("step"))
	short, queryErr := now.clock.rewrite(request.FormValue("query"))
	if err := errors.Join(startErr, endErr, stepErr, queryErr); err != nil {
		return queryResult{}, err
	}
	if end.Before(start) || end.Sub(start)/step > maxSteps {
		return queryResult{}, fmt.Errorf("end must lie after start, by at most %d steps", maxSteps)
	}
	query, err := now.engine.NewRangeQuery(request.Context(), now.store, now.options(), short, start, end, step)
	if err != nil {
		return queryResult{}, err
	}
	return execute(request, query)
}

func execute(request *http.Request, query promql.Query) (queryResult, error) {
	defer query.Close()
	result := query.Exec(request.Context())
	if result.Err != nil {
		return queryResult{}, executionError{result.Err}
	}
	encoded, err := json.Marshal(result.Value)
	if string(encoded) == "null" {
		encoded = []byte("[]")
	}
	return queryResult{result.Value.Type(), encoded}, err
}

func parseTime(request *http.Request, name string) (time.Time, error) {
	seconds, err := strconv.ParseFloat(request.FormValue(name), 64)
	if err == nil {
		return time.UnixMilli(int64(seconds * 1000)), nil
	}
	at, err := time.Parse(time.RFC3339Nano, request.FormValue(name))
	if err != nil {
		return at, fmt.Errorf("%s must be a Unix time or an RFC 3339 time", name)
	}
	return at, nil
}

func parseStep(value string) (time.Duration, error) {
	parsed, err := model.ParseDuration(value)
	step := time.Duration(parsed)
	if err != nil {
		step, err = time.ParseDuration(value + "s")
	}
	if err != nil || step < time.Millisecond {
		return 0, errors.New("step must be a duration of at least 1ms")
	}
	return step, nil
}

type activeAlerts struct {
	Alerts []activeAlert `json:"alerts"`
}

type activeAlert struct {
	Labels      labels.Labels     `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	State       string            `json:"state"`
	ActiveAt    time.Time         `json:"activeAt"`
	Value       string            `json:"value"`
}

func (w *Watch) activeAlerts(request *http.Request) (activeAlerts, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	all := []activeAlert{}
	for _, e := range w.evaluators {
		if len(e.active) == 0 || w.unreliable(e) != "" {
			continue
		}
		for _, one := range e.active {
			annotations := e.expand(request.Context(), *w.latest.Load(), e.Annotations, one.sample)
			all = append(all, activeAlert{one.labels, annotations, one.state(), one.since, strconv.FormatFloat(one.sample.F, 'e', -1, 64)})
		}
	}
	return activeAlerts{all}, nil
}

// series lists what the request's match[] parameters select, or everything if it has none.
func (w *Watch) series(request *http.Request) ([]labels.Labels, error) {
	if err := request.ParseForm(); err != nil {
		return nil, err
	}
	selectors, err := promQL.ParseMetricSelectors(request.Form["match[]"])
	if err != nil {
		return nil, err
	}
	if len(selectors) == 0 {
		selectors = append(selectors, nil)
	}
	found := []labels.Labels{}
	w.metrics.store.each(nil, func(one *series) {
		if slices.ContainsFunc(selectors, func(matchers []*labels.Matcher) bool { return labels.Selector(matchers).Matches(one.labels) }) {
			found = append(found, one.labels)
		}
	})
	return found, nil
}

func (w *Watch) labelNames(request *http.Request) ([]string, error) {
	return w.distinct(request, func(l labels.Label) string { return l.Name })
}

func (w *Watch) labelValues(request *http.Request) ([]string, error) {
	name := request.PathValue("name")
	return w.distinct(request, func(l labels.Label) string {
		if l.Name != name {
			return ""
		}
		return l.Value
	})
}

func (w *Watch) distinct(request *http.Request, pick func(labels.Label) string) ([]string, error) {
	selected, err := w.series(request)
	if err != nil {
		return nil, err
	}
	found := map[string]bool{}
	for _, set := range selected {
		set.Range(func(l labels.Label) { found[pick(l)] = true })
	}
	delete(found, "")
	return append([]string{}, slices.Sorted(maps.Keys(found))...), nil
}

// environment writes a configuration for the user's own Prometheus, and returns the remediation's settings.
func (w *Watch) environment(jobs []wire.ScrapeTarget, dir string) ([]string, error) {
	config := "global: {scrape_interval: 1s, evaluation_interval: 1s}\nscrape_configs:\n"
	var relabelling []string
	for name, value := range w.config.Labelling.Labels {
		relabelling = append(relabelling, fmt.Sprintf("{target_label: %q, replacement: %q}", name, strings.ReplaceAll(value, "$", "$$")))
	}
	for _, job := range jobs {
		config += fmt.Sprintf("- job_name: %q\n  honor_labels: true\n", job.Job)
		config += fmt.Sprintf("  http_sd_configs: [{url: %q, refresh_interval: 1s}]\n", job.URL)
		config += fmt.Sprintf("  relabel_configs: [%s]\n", strings.Join(relabelling, ", "))
	}
	path := filepath.Join(dir, "prometheus.yml")
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		return nil, fmt.Errorf("write the scrape configuration: %w", err)
	}
	platform, err := url.Parse(jobs[0].URL)
	if err != nil {
		return nil, fmt.Errorf("read the address of the platform's metrics: %w", err)
	}
	return []string{"RELAPSE_PROMETHEUS_URL=" + w.url, "RELAPSE_METRICS_URL=http://" + platform.Host, "RELAPSE_SCRAPE_CONFIG=" + path}, nil
}
