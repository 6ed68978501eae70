package access

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	coordinationv1 "k8s.io/api/coordination/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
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
func (m Metrics) Samples(name string, wanted Labels) (found []Sample) {
	selector := labels.ValidatedSetSelector(wanted)
	for _, server := range m {
		for _, sample := range server[name] {
			if selector.Matches(labels.Set(sample.Labels)) {
				found = append(found, sample)
			}
		}
	}
	return found
}

// Sum adds up Samples.
func (m Metrics) Sum(name string, labels Labels) (sum float64) {
	for _, sample := range m.Samples(name, labels) {
		sum += sample.Value
	}
	return sum
}

// Readings are two readings of the same API servers. A counter is one server's total since its start, so only the difference
// between two readings of one server says what is happening now.
type Readings struct{ Before, After Metrics }

// Growth is how much a count has risen on the servers that answered both times.
func (r Readings) Growth(count func(Metrics) float64) (growth float64) {
	for started, later := range r.After {
		growth += count(Metrics{started: later}) - count(Metrics{started: r.Before[started]})
	}
	return growth
}

// scrapesPerServer makes it unlikely that a load balancer which chooses at random hides a server.
const scrapesPerServer = 5

// APIServerMetrics is the look's first reading. It tries to reach every API server, by opening new connections to the load balancer.
var APIServerMetrics = Shared(func(ctx context.Context, v *View) (Metrics, error) {
	if v.Capture != nil {
		return nil, NotCaptured("the API server's metrics")
	}
	servers, err := APIServers(v)
	if err != nil {
		return nil, err
	}
	metrics := Metrics{}
	for try := 0; try < max(servers, len(metrics), 1)*scrapesPerServer; try++ {
		started, samples, err := v.readOneServer(ctx)
		if err != nil {
			return nil, err
		}
		metrics[started] = samples
		if servers > 0 && len(metrics) >= servers {
			break
		}
	}
	return metrics, nil
})

// RecentMetrics adds a second reading, a moment after the first.
var RecentMetrics = Shared(func(ctx context.Context, v *View) (Readings, error) { return v.Reread(ctx, v.SecondLook/4) })

// Reread pauses, and then reads each server of the first reading again. A server that it meets for the first time is read twice.
// If a server answered only once, it returns an error beside the readings of the others.
func (v *View) Reread(ctx context.Context, pause time.Duration) (Readings, error) {
	first, err := APIServerMetrics(v)
	if err != nil {
		return Readings{}, err
	}
	r := Readings{Before: maps.Clone(first), After: Metrics{}}
	wait := pause
	for try := 0; len(r.After) < len(r.Before); try++ {
		if try == min(len(r.Before)+1, mostServers)*scrapesPerServer {
			return r, fmt.Errorf("the two readings of the metrics came from different API servers: only %d of %d answered both times",
				len(r.After), len(r.Before))
		}
		if !poll.Pause(ctx, wait) {
			return r, fmt.Errorf("waiting to read the API server's metrics again: %w", ctx.Err())
		}
		started, samples, err := v.readOneServer(ctx)
		if err != nil {
			return r, err
		}
		if r.Before[started] == nil {
			r.Before[started], wait = samples, pause
		} else {
			r.After[started], wait = samples, 0
		}
	}
	return r, nil
}

func (s *Systems) readOneServer(ctx context.Context) (started float64, samples map[string][]Sample, err error) {
	const patience = 2 * time.Second
	samples, err = firstAnswer(ctx, patience, s.scrape)
	if err != nil {
		return 0, nil, fmt.Errorf("the API server's metrics: %w", err)
	}
	return Metrics{0: samples}.Sum("process_start_time_seconds", nil), samples, nil
}

const mostServers = 7

// MetricsReads is what a rule reads by asking for the metrics, and then some more.
func MetricsReads(more ...string) []string {
	return append(more, "/metrics", "endpointslices.discovery.k8s.io", "leases.coordination.k8s.io")
}

// APIServers counts the API servers. It is 0 if the cluster does not tell.
// From Kubernetes 1.26 each holds a lease. Their endpoints say less, since a managed cluster lists only its load balancer.
var APIServers = FromCluster(func(ctx context.Context, v *View) (int, error) {
	var leases coordinationv1.LeaseList
	identity := client.MatchingLabels{"apiserver.kubernetes.io/identity": "kube-apiserver"}
	if v.Kube.List(ctx, &leases, client.InNamespace(metav1.NamespaceSystem), identity) == nil && len(leases.Items) > 0 {
		// A lease is renewed every ten seconds, and outlasts its server by an hour.
		running := slices.DeleteFunc(leases.Items, func(lease coordinationv1.Lease) bool {
			return lease.Spec.RenewTime == nil || v.Since(lease.Spec.RenewTime.Time) > 30*time.Second
		})
		return min(len(running), mostServers), nil
	}
	var slice discoveryv1.EndpointSlice
	if v.Kube.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: "kubernetes"}, &slice) == nil && len(slice.Endpoints) > 1 {
		return min(len(slice.Endpoints), mostServers), nil
	}
	return 0, nil
})

// scrape can hang while an etcd member is down, because the API server asks one member, chosen at random, for its size.
func (s *Systems) scrape(ctx context.Context) (map[string][]Sample, error) {
	config := s.Config()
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
	whole := []string{"apiserver_admission_webhook_", "apiserver_crd_conversion_", "apiserver_client_certificate_", "process_start_time_",
		"authentication_attempts"}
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

// Stored is the API server's count of each resource's objects, which can be a minute old. The metric was renamed in 1.34.
func (m Metrics) Stored() map[schema.GroupResource]float64 {
	counts := map[schema.GroupResource]float64{}
	for _, sample := range m.Samples("apiserver_storage_objects", nil) {
		counts[schema.ParseGroupResource(sample.Labels["resource"])] = sample.Value
	}
	for _, sample := range m.Samples("apiserver_resource_objects", nil) {
		counts[schema.GroupResource{Group: sample.Labels["group"], Resource: sample.Labels["resource"]}] = sample.Value
	}
	return counts
}

// SlowCall is the edge of a bucket of the API server's histogram.
const SlowCall = 2500 * time.Millisecond

// SlowCalls counts the calls to a webhook that took longer than SlowCall. The metrics are defined in
// https://github.com/kubernetes/apiserver/blob/master/pkg/admission/metrics/metrics.go.
func (m Metrics) SlowCalls(hook string) float64 {
	const histogram = "apiserver_admission_webhook_admission_duration_seconds"
	edge := strconv.FormatFloat(SlowCall.Seconds(), 'f', -1, 64)
	return m.Sum(histogram+"_count", Labels{"name": hook}) - m.Sum(histogram+"_bucket", Labels{"name": hook, "le": edge})
}
