package controlplane

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

const rejecting = "apiserver-rejecting"

func init() {
	rule.Register(rule.Rule{
		Cause:    rejecting,
		System:   rule.ControlPlane,
		Symptom:  true,
		Subject:  `the word "kube-apiserver"`,
		Evidence: "During the look, the API server throttles or fails a tenth of its requests, or keeps a long queue",
		Reads:    access.MetricsReads(),
		Detect:   detectRejecting,
	})
}

// fewRequests is a number of rejected or waiting requests that a healthy API server has now and then.
const fewRequests = 5

// load is what the API servers did between two readings of their metrics.
type load struct {
	requests, throttled, failed float64
	// waiting is the shorter of the two readings' queues.
	waiting float64
	// failing names the resources whose requests failed.
	failing []string
}

func (l load) overloaded() bool {
	return l.throttled > fewRequests && l.throttled*10 >= l.requests || l.waiting > 2*fewRequests
}

func countThrottled(m access.Metrics) float64 {
	return max(m.Sum("apiserver_flowcontrol_rejected_requests_total", nil),
		m.Sum("apiserver_request_terminations_total", access.Labels{"code": "429"}))
}

func countWaiting(m access.Metrics) float64 {
	return m.Sum("apiserver_flowcontrol_current_inqueue_requests", nil)
}

// failures has the requests that ended in a server error, by resource. Those that are only passed on to a pod are left out.
func failures(m access.Metrics) map[string]float64 {
	counts := map[string]float64{}
	for _, sample := range m.Samples("apiserver_request_total", nil) {
		passedOn := sample.Labels["verb"] == "CONNECT" || slices.Contains([]string{"proxy", "log"}, sample.Labels["subresource"])
		if strings.HasPrefix(sample.Labels["code"], "5") && !passedOn && sample.Labels["resource"] != "" {
			counts[sample.Labels["resource"]] += sample.Value
		}
	}
	return counts
}

var currentLoad = access.Shared(func(_ context.Context, v *access.View) (l load, err error) {
	first, err := access.APIServerMetrics(v)
	if err != nil {
		return l, rule.Optional("whether the API server rejects requests", err)
	}
	if countThrottled(first) == 0 && countWaiting(first) == 0 && len(failures(first)) == 0 {
		return l, unreachedServers(v, first)
	}
	readings, err := access.RecentMetrics(v)
	l.requests = readings.Growth(func(m access.Metrics) float64 { return m.Sum("apiserver_request_total", nil) })
	l.throttled = readings.Growth(countThrottled)
	l.waiting = min(countWaiting(readings.Before), countWaiting(readings.After))
	for _, resource := range slices.Sorted(maps.Keys(failures(readings.After))) {
		if growth := readings.Growth(func(m access.Metrics) float64 { return failures(m)[resource] }); growth > 0 {
			l.failed += growth
			l.failing = append(l.failing, resource)
		}
	}
	if err != nil {
		return l, err
	}
	return l, unreachedServers(v, readings.After)
})

// unreachedServers is no failure if the kubeconfig's address leads to one server alone.
func unreachedServers(v *access.View, read access.Metrics) error {
	servers, err := access.APIServers(v)
	if err != nil || len(read) >= servers {
		return err
	}
	if len(read) == 1 {
		return plan.Unseen(fmt.Sprintf("the metrics of %d of the %d API servers: the kubeconfig leads only to one", servers-1, servers))
	}
	return fmt.Errorf("the metrics of only %d of the %d API servers could be read", len(read), servers)
}

func (l load) describeOverload() string {
	return fmt.Sprintf("the API server refused %.0f requests with 429 during this look, and %.0f are waiting in its queues",
		l.throttled, l.waiting)
}

func detectRejecting(_ context.Context, v *access.View) ([]plan.Diagnosis, error) {
	l, err := currentLoad(v)
	var d plan.Diagnosis
	switch {
	case apierrors.IsTooManyRequests(err), apierrors.IsServiceUnavailable(err), apierrors.IsInternalError(err):
		d = plan.Escalate("kube-apiserver", "it refuses doctor's own requests: "+err.Error(),
			"try again as a member of system:masters, which is never throttled", v.Kubectl("get", "--raw", "/readyz?verbose"))
	case l.overloaded():
		d = plan.Escalate("kube-apiserver", l.describeOverload(), "find out whose requests fill the queues",
			v.Kubectl("get", "--raw", dumpPath+"?includeRequestDetails=1"))
	case l.failed > fewRequests && l.failed*10 >= l.requests:
		evidence := fmt.Sprintf("%.0f of %.0f requests during this look ended in a server error, for %s", l.failed, l.requests,
			text.Some(l.failing))
		d = plan.Escalate("kube-apiserver", evidence, "try one of them with --dry-run=server, and read the API server's log",
			v.Kubectl("get", "--raw", "/readyz?verbose"))
		d = d.Blaming(plan.AnyCauseIn(rule.Webhooks), plan.AnyFindingOf(rule.WebhookCallsFailing), plan.AnyCauseIn(rule.APIServices),
			plan.AnyFindingOf(rule.ServiceSelectsStrangers))
	default:
		return nil, err
	}
	d = d.Blaming(plan.AnyCauseIn(rule.Etcd), plan.AnyFindingOf(rule.EtcdNoLeader))
	return []plan.Diagnosis{d.Affecting("the clients that send those requests")}, err
}
