package access

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

// Labels are a sample's labels, or the labels that samples must have.
type Labels = map[string]string

// Sample is one line of an API server's metrics.
type Sample struct {
	Labels Labels
	Value  float64
}

// Metrics has the samples of each API server that answered, by their name. A server is known by the time at which it started.
type Metrics map[float64]map[string][]Sample

// Samples lists the samples of all servers that have a name and some labels.
func (m Metrics) Samples(name string, labels Labels) (found []Sample) {
	for _, server := range m {
		for _, sample := range server[name] {
			if sample.has(labels) {
				found = append(found, sample)
			}
		}
	}
	return found
}

func (s Sample) has(labels Labels) bool {
	for name, value := range labels {
		if s.Labels[name] != value {
			return false
		}
	}
	return true
}

// Sum adds up Samples.
func (m Metrics) Sum(name string, labels Labels) (sum float64) {
	for _, sample := range m.Samples(name, labels) {
		sum += sample.Value
	}
	return sum
}

// Growth is how much a count has risen between two readings. It uses only the servers that answered both times,
// since a counter is one server's total since its start.
func Growth(before, after Metrics, count func(Metrics) float64) (growth float64) {
	for started, later := range after {
		if earlier := before[started]; earlier != nil {
			growth += count(Metrics{started: later}) - count(Metrics{started: earlier})
		}
	}
	return growth
}

// APIServerMetrics is the look's first reading.
var APIServerMetrics = Shared(func(ctx context.Context, v *View) (Metrics, error) {
	if _, err := v.Cluster(); err != nil {
		return nil, err
	}
	return v.readMetrics(ctx)
})

// LaterMetrics is a second reading, a moment after the first. Only the difference between them says what is happening now.
var LaterMetrics = Shared(func(ctx context.Context, v *View) (Metrics, error) {
	if _, err := APIServerMetrics(v); err != nil {
		return nil, err
	}
	if !poll.Pause(ctx, v.SecondLook/4) {
		return nil, ctx.Err()
	}
	return v.readMetrics(ctx)
})

// readMetrics tries to reach every API server, by opening new connections to the load balancer in front of them.
func (s *Systems) readMetrics(ctx context.Context) (Metrics, error) {
	const triesEach, patience = 3, 2 * time.Second
	servers, metrics := s.countAPIServers(ctx), Metrics{}
	for try := 0; try < servers*triesEach && len(metrics) < servers; try++ {
		samples, err := firstAnswer(ctx, patience, s.scrape)
		if err != nil {
			return nil, fmt.Errorf("the API server's metrics: %w", err)
		}
		metrics[Metrics{0: samples}.Sum("process_start_time_seconds", nil)] = samples
	}
	return metrics, nil
}

// countAPIServers goes by the endpoints of the kubernetes Service. It answers 1 if those cannot be read.
func (s *Systems) countAPIServers(ctx context.Context) int {
	const most = 5
	c, err := s.Kube()
	if err != nil {
		return 1
	}
	var slice discoveryv1.EndpointSlice
	if err := c.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: "kubernetes"}, &slice); err != nil {
		return 1
	}
	return min(max(len(slice.Endpoints), 1), most)
}

// scrape can hang while an etcd member is down, because the API server asks one member, chosen at random, for its size.
func (s *Systems) scrape(ctx context.Context) (map[string][]Sample, error) {
	if s.config == nil {
		return nil, ErrNotConfigured
	}
	config := s.tuned()
	// client-go shares no connection with a configuration that has its own dialler.
	config.Dial = (&net.Dialer{}).DialContext
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	request := core.RESTClient().Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").SetHeader("Connection", "close")
	body, err := request.Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return parseMetrics(body)
}

// wantedLine keeps the API server's own metrics. Most histograms are left out, since they are nine tenths of the whole.
func wantedLine(line []byte) bool {
	name, _, _ := bytes.Cut(line, []byte("{"))
	whole := []string{"apiserver_admission_webhook_", "apiserver_crd_conversion_", "apiserver_client_certificate_", "process_start_time_"}
	for _, prefix := range whole {
		if bytes.HasPrefix(name, []byte(prefix)) {
			return true
		}
	}
	inHistogram := slices.ContainsFunc([]string{"_bucket", "_sum", "_count"}, func(end string) bool {
		return bytes.HasSuffix(name, []byte(end))
	})
	return bytes.HasPrefix(name, []byte("apiserver_")) && !inHistogram
}

func parseMetrics(body io.Reader) (map[string][]Sample, error) {
	const mostRead, mostKept = 200 << 20, 8 << 20
	var wanted bytes.Buffer
	limited := &io.LimitedReader{R: body, N: mostRead}
	lines := bufio.NewScanner(limited)
	for lines.Scan() && wanted.Len() <= mostKept {
		if wantedLine(lines.Bytes()) {
			wanted.WriteString(lines.Text() + "\n")
		}
	}
	switch {
	case lines.Err() != nil:
		return nil, lines.Err()
	case limited.N == 0 || wanted.Len() > mostKept:
		return nil, errors.New("the answer is too large")
	case wanted.Len() == 0:
		return nil, errors.New("the answer has none of an API server's metrics")
	}
	// With the TYPE lines left out, each line is an untyped sample.
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&wanted)
	if err != nil {
		return nil, err
	}
	samples := map[string][]Sample{}
	for name, family := range families {
		for _, metric := range family.GetMetric() {
			labels := Labels{}
			for _, label := range metric.GetLabel() {
				labels[label.GetName()] = label.GetValue()
			}
			samples[name] = append(samples[name], Sample{labels, metric.GetUntyped().GetValue()})
		}
	}
	return samples, nil
}

// Calls counts the API servers' calls to one webhook since they started.
type Calls struct {
	// Failed counts the calls that failed and so rejected a request, and FailedOpen those that failed under Ignore.
	Failed, FailedOpen float64
	Slow, All          float64
}

// SlowCall is the edge of a bucket of the API server's histogram.
const SlowCall = 2500 * time.Millisecond

// WebhookCalls reads the metrics anew. The result is by the webhook's name.
func (s *Systems) WebhookCalls(ctx context.Context) (map[string]Calls, error) {
	metrics, err := s.readMetrics(ctx)
	return metrics.WebhookCalls(), err
}

// WebhookCalls is by the webhook's name. The metrics are defined in
// https://github.com/kubernetes/apiserver/blob/master/pkg/admission/metrics/metrics.go.
func (m Metrics) WebhookCalls() map[string]Calls {
	calls := map[string]Calls{}
	count := func(name string, labels Labels, add func(*Calls, float64)) {
		for _, sample := range m.Samples("apiserver_admission_webhook_"+name, labels) {
			hook := calls[sample.Labels["name"]]
			add(&hook, sample.Value)
			calls[sample.Labels["name"]] = hook
		}
	}
	edge := strconv.FormatFloat(SlowCall.Seconds(), 'f', -1, 64)
	count("rejection_count", Labels{"error_type": "calling_webhook_error"}, func(c *Calls, n float64) { c.Failed += n })
	count("fail_open_count", nil, func(c *Calls, n float64) { c.FailedOpen += n })
	count("admission_duration_seconds_count", nil, func(c *Calls, n float64) { c.All, c.Slow = c.All+n, c.Slow+n })
	count("admission_duration_seconds_bucket", Labels{"le": edge}, func(c *Calls, n float64) { c.Slow -= n })
	return calls
}
