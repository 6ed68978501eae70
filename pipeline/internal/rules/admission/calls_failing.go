package admission

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

const callsFailing = "webhook-calls-failing"

func init() {
	rule.Register(rule.Rule{
		Cause:   callsFailing,
		System:  rule.Webhooks,
		Symptom: true,
		Subject: "the webhook configuration's or CustomResourceDefinition's name",
		Evidence: "The webhook has no ready endpoint, the API server's count of failed calls is rising, " +
			"calls have failed and the API server cannot reach the webhook now, or a recent event has a TLS error or an invalid answer",
		Reads:  reads("/metrics", "services/proxy"),
		Detect: eachBackend((*look).diagnoseCalls),
	})
}

// longestProbe keeps a webhook with a long timeout from using up the look.
const longestProbe = 5 * time.Second

func (l *look) diagnoseCalls(ctx context.Context, b *backend) (*plan.Diagnosis, error) {
	service := l.services[b.service()]
	switch {
	case b.config.Service == nil, service != nil && service.Spec.Type == corev1.ServiceTypeExternalName:
		return l.diagnoseLately(ctx, b)
	case l.serving[b.service()]:
		return l.diagnoseServing(ctx, b)
	case b.ignored:
		// Its owner has said that the cluster can do without it, and a call that has no endpoint fails at once.
		return nil, nil
	case service == nil:
		return l.failing(b, fmt.Sprintf("its Service %s does not exist", b.service()), "reinstall its backend"), nil
	}
	return l.diagnoseUnserved(ctx, b, service)
}

func (l *look) failing(b *backend, why, advice string) *plan.Diagnosis {
	evidence := fmt.Sprintf("calls to webhook %s fail: %s", b.names[0], why)
	commands := []string{b.describe(l.View)}
	if b.config.Service != nil {
		commands = append(commands, l.Kubectl("get", "pods,endpointslices,networkpolicies", "-n", b.service().Namespace, "-o", "wide"))
	}
	d := plan.Escalate(callsFailing, b.owner.Name, evidence, advice, commands...)
	return new(d.Affecting(b.affected()).Through(l.chain(b)...).OfTenant(b.ignored && !l.slow(b)))
}

// slow is true if calls time out. Every request then waits, even under Ignore.
func (l *look) slow(b *backend) bool {
	metrics, _ := access.APIServerMetrics(l.View) // The caller has reported the error.
	calls := metrics.WebhookCalls()
	return slices.ContainsFunc(b.names, func(name string) bool { return calls[name].Slow > 0 })
}

// diagnoseUnserved gives pods that are starting their time, unless requests have been refused meanwhile.
func (l *look) diagnoseUnserved(ctx context.Context, b *backend, service *corev1.Service) (*plan.Diagnosis, error) {
	behind := l.index.Explain(ctx, service)
	why := fmt.Sprintf("Service %s has no ready endpoint: %s", b.service(), behind.Words)
	if behind.Starting {
		metrics, err := access.APIServerMetrics(l.View)
		if err == nil && b.failures(metrics) == 0 {
			return nil, plan.Unseen(fmt.Sprintf("the backend of %s is starting, and no call to it has failed", b.owner.Name))
		}
		lasts, err := l.Persists(ctx, func(c client.Client) (bool, error) {
			serves, err := access.Serves(ctx, c, b.service())
			return !serves, err
		})
		if !lasts {
			return nil, err
		}
	}
	d := l.failing(b, why, "repair its backend")
	d.Chain = append([]plan.Object{b.owner}, behind.Chain...)
	return new(d.Blaming(behind.Blames...)), nil
}

// diagnoseLately goes by the calls made during the look, and then by the events about earlier ones.
func (l *look) diagnoseLately(ctx context.Context, b *backend) (*plan.Diagnosis, error) {
	d, risingErr := l.diagnoseRising(b)
	if d != nil || l.succeeding(b) {
		return d, risingErr
	}
	warning, err := l.lastingFailure(ctx, b)
	if warning == nil {
		return nil, errors.Join(risingErr, err)
	}
	about := plan.Object{Kind: warning.About.Kind, Namespace: warning.About.Namespace, Name: warning.About.Name}
	why := fmt.Sprintf("%s ago an event of %s said: %s", rule.Age(l.Since(warning.Last)), about, warning.Message)
	advice := "check the certificate that the backend serves, and the caBundle"
	if strings.Contains(warning.Message, "webhook response") {
		advice = "read the backend's log, and check the path and admissionReviewVersions"
	}
	return l.failing(b, why, advice), risingErr
}

// succeeding is true if calls have failed before, and one has succeeded during the look.
func (l *look) succeeding(b *backend) bool {
	before, err := access.APIServerMetrics(l.View)
	if err != nil || b.failures(before) == 0 {
		return false
	}
	after, err := access.LaterMetrics(l.View)
	return err == nil && access.Growth(before, after, b.calls) > access.Growth(before, after, b.failures)
}

// diagnoseRising needs failures that are happening now. The counters are totals, which keep the failures of long ago.
func (l *look) diagnoseRising(b *backend) (*plan.Diagnosis, error) {
	before, err := access.APIServerMetrics(l.View)
	if err != nil || b.failures(before) == 0 {
		return nil, rule.Optional("whether calls to webhooks fail", err)
	}
	after, err := access.LaterMetrics(l.View)
	if err != nil {
		return nil, err
	}
	failed, all := access.Growth(before, after, b.failures), access.Growth(before, after, b.calls)
	if failed == 0 || failed*10 < all {
		return nil, nil
	}
	why := fmt.Sprintf("%.0f of the %.0f calls made during this look failed", failed, max(all, failed))
	if refusal := l.refusal(b); refusal != "" {
		why += ": " + refusal
	}
	return l.failing(b, why, "the API server's log has the error of each call"), nil
}

// refusal is the API server's own error about the webhook, if a controller has recorded one.
func (l *look) refusal(b *backend) string {
	for _, w := range l.index.Workloads {
		if w.Refusal != "" && b.failedIn(w.Refusal) {
			return w.Refusal
		}
	}
	return ""
}

// diagnoseServing probes a backend only if calls to it have failed, or if the API server's counters cannot be read.
func (l *look) diagnoseServing(ctx context.Context, b *backend) (*plan.Diagnosis, error) {
	metrics, metricsErr := access.APIServerMetrics(l.View)
	failed := b.failures(metrics)
	if metricsErr == nil && failed == 0 {
		return nil, nil
	}
	ref := b.config.Service
	reach, reachErr := l.ReachService(ctx, b.service(), ptr.Deref(ref.Port, 443), ptr.Deref(ref.Path, ""), min(b.timeout, longestProbe))
	// The proxy takes only endpoints that are pods, though the API server's own calls take any: see isValidAddress in
	// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/registry/core/service/storage/storage.go.
	service := l.services[b.service()]
	if service != nil && len(service.Spec.Selector) == 0 && strings.Contains(reach.Failure, "no endpoints available") {
		reach, reachErr = access.Reach{}, plan.Unseen("whether the API server can reach "+b.owner.Name+": its endpoints are not pods")
	}
	switch {
	case reach.Failure != "":
		why := fmt.Sprintf("Service %s has a ready endpoint, and the API server cannot reach it: %s", b.service(), reach.Failure)
		return l.failing(b, why, "look for a firewall or a NetworkPolicy between the control plane and the pods, and check the port"), nil
	case b.failedWith(metrics, reach.Status):
		why := fmt.Sprintf("the backend answers %q with status %d", cmp.Or(ptr.Deref(ref.Path, ""), "/"), reach.Status)
		return l.failing(b, why, "check the path, and read the backend's log"), nil
	case failed == 0:
		return l.diagnoseLately(ctx, b)
	}
	certificates, secretErr := l.certificates(ctx, b)
	if why := b.untrusted(certificates); why != "" {
		return l.failing(b, why, "issue a certificate for that name, and put its authority in the caBundle"), nil
	}
	if d, err := l.diagnoseLately(ctx, b); d != nil || err != nil || l.succeeding(b) {
		return d, err
	}
	looksWell := reachErr == nil && len(certificates) > 0
	if !looksWell && failed >= b.calls(metrics) {
		why := fmt.Sprintf("all %.0f calls since the API server started have failed", failed)
		return l.failing(b, why, "the API server's log has the error of each call"), nil
	}
	unknown := fmt.Sprintf("whether calls to %s still fail: %.0f have failed since the API server started, and none was made just now",
		b.owner.Name, failed)
	if last := l.lastError(b); last != "" {
		unknown += "; the latest event said: " + last
	}
	if b.owner.Kind != definitionKind {
		unknown += "; to find out, send a request that the webhook sees with kubectl --dry-run=server"
	}
	return nil, errors.Join(plan.Unseen(unknown), secretErr, rule.Optional("whether the API server can reach webhooks", reachErr))
}

// failedWith reports whether calls have failed with the HTTP status that the backend gives now.
// A healthy backend refuses the probe, which has no body, with 400 or 405. The API server counts a failure to connect as 503.
func (b *backend) failedWith(metrics access.Metrics, status int) bool {
	if slices.Contains([]int{http.StatusBadRequest, http.StatusMethodNotAllowed}, status) {
		return false
	}
	return slices.ContainsFunc(b.names, func(name string) bool {
		failure := access.Labels{"name": name, "error_type": "calling_webhook_error", "rejection_code": strconv.Itoa(status)}
		return metrics.Sum("apiserver_admission_webhook_rejection_count", failure) > 0
	})
}

// untrusted says why no handshake can succeed. It is empty if one may.
func (b *backend) untrusted(certificates []servingCertificate) string {
	if len(b.config.CABundle) > 0 && b.lastAuthority() == nil {
		return "its caBundle holds no certificate"
	}
	fits := func(c servingCertificate) bool { return c.VerifyHostname(b.host()) == nil }
	if len(certificates) == 0 || slices.ContainsFunc(certificates, fits) {
		return ""
	}
	first := certificates[0]
	return fmt.Sprintf("the certificate in Secret %s is for %s, and not for %s", first.secret, text.Some(first.DNSNames), b.host())
}
