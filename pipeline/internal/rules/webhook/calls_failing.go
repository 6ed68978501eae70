package webhook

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

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:   rule.WebhookCallsFailing,
		System:  rule.Webhooks,
		Symptom: true,
		Subject: ownerSubject,
		Evidence: "The webhook has no ready endpoint, the API server's count of failed calls is rising, " +
			"calls have failed and the API server cannot reach the webhook now or a dry run fails, " +
			"or a recent event has a TLS error or an invalid answer",
		Reads:  callReads(access.MetricsReads("services/proxy", "namespaces", "certificates.cert-manager.io")...),
		Detect: withWorkloads((*backend).diagnoseCalls),
	})
}

// longestProbe keeps a webhook with a long timeout from using up the look.
const longestProbe = 5 * time.Second

func (b *backend) diagnoseCalls(ctx context.Context) (*plan.Diagnosis, error) {
	service := b.services[b.service]
	switch {
	case b.service.Name == "", service != nil && service.Spec.Type == corev1.ServiceTypeExternalName:
		return b.diagnoseLately(ctx, false)
	case b.serving[b.service]:
		return b.diagnoseServing(ctx)
	case b.ignored:
		// Its owner has said that the cluster can do without it, and a call that has no endpoint fails at once.
		return nil, nil
	case service == nil:
		return b.failingCalls(fmt.Sprintf("its Service %s does not exist", b.service), "reinstall its backend"), nil
	}
	return b.diagnoseUnserved(ctx, service)
}

func (b *backend) failingCalls(why, advice string) *plan.Diagnosis {
	evidence := fmt.Sprintf("calls to webhook %s fail: %s", b.names()[0], why)
	commands := []string{b.describe()}
	if b.service.Name != "" {
		commands = append(commands, b.Kubectl("get", "pods,endpointslices,networkpolicies", "-n", b.service.Namespace, "-o", "wide"))
	}
	d := plan.Escalate(b.owner.Name, evidence, advice, commands...)
	return new(d.Affecting(b.affected()).Through(b.workloadChain()...).OfTenant(b.ignored && !b.slow()))
}

// slow is true if calls time out. Every request then waits, even under Ignore.
func (b *backend) slow() bool {
	metrics, _ := access.APIServerMetrics(b.View) // The caller has reported the error.
	return slices.ContainsFunc(b.names(), func(name string) bool { return metrics.SlowCalls(name) > 0 })
}

// diagnoseUnserved gives pods that are starting their time, unless requests have been refused meanwhile.
func (b *backend) diagnoseUnserved(ctx context.Context, service *corev1.Service) (*plan.Diagnosis, error) {
	behind := b.index.Explain(ctx, service)
	why := fmt.Sprintf("Service %s has no ready endpoint: %s", b.service, behind.Words)
	if behind.Starting {
		metrics, err := access.APIServerMetrics(b.View)
		if err == nil && b.failures(metrics) == 0 {
			return nil, plan.Unseen(fmt.Sprintf("the backend of %s is starting, and no call to it has failed", b.owner.Name))
		}
		if lasts, err := b.StaysDown(ctx, b.service); !lasts {
			return nil, err
		}
	}
	d := b.failingCalls(why, "repair its backend")
	d.Chain = append([]plan.Object{b.owner.Object()}, behind.Chain...)
	return new(d.Blaming(behind.Blames...)), nil
}

// diagnoseLately asks whether calls that have failed still do. It goes by the calls made during the look, then by a call that it
// provokes, and then by the events about earlier ones. looksWell says that the backend answers, and has a certificate that fits.
func (b *backend) diagnoseLately(ctx context.Context, looksWell bool) (*plan.Diagnosis, error) {
	metrics, metricsErr := access.APIServerMetrics(b.View)
	failed, lastError := b.failures(metrics), b.lastError()
	unread := rule.Optional("whether calls to webhooks fail", metricsErr)
	if failed == 0 && lastError == "" {
		return nil, unread
	}
	if failed > 0 {
		readings, err := access.RecentMetrics(b.View)
		if d, decided := b.diagnoseRising(readings); decided {
			return d, err
		}
		unread = err
	}
	if failed > 0 || metricsErr != nil {
		if d, decided := b.diagnoseProvoked(ctx); decided {
			return d, unread
		}
	}
	d, err := b.diagnoseEvents(ctx)
	switch {
	case d != nil || err != nil || failed == 0 && metricsErr == nil:
		return d, errors.Join(unread, err)
	case failed > 0 && failed >= b.calls(metrics) && !looksWell:
		why := fmt.Sprintf("all %.0f calls since the API server started have failed", failed)
		return b.failingCalls(why, "the API server's log has the error of each call"), unread
	}
	return nil, errors.Join(b.undecided(lastError), unread)
}

// undecided is no failure for a webhook whose failing would only be its tenant's trouble.
func (b *backend) undecided(lastError string) error {
	question := "whether calls to " + b.owner.Name + " still fail: some have failed, and none was made just now"
	if lastError != "" {
		question += "; the latest event said: " + lastError
	}
	if !b.converts() {
		question += "; to find out, send a request that the webhook sees with kubectl --dry-run=server"
	}
	if b.ignored && !b.slow() || b.Capture != nil {
		return plan.Unseen(question)
	}
	strangers := format.Finding{Cause: rule.ServiceSelectsStrangers, Subject: b.service.String()}
	return plan.Undecided{Subject: b.owner.Name, Question: question, ExplainedBy: strangers}
}

// diagnoseRising goes by the calls between two readings. decided is false if there were none.
func (b *backend) diagnoseRising(readings access.Readings) (d *plan.Diagnosis, decided bool) {
	failed, all := readings.Growth(b.failures), readings.Growth(b.calls)
	if failed == 0 || failed*10 < all {
		return nil, all > 0
	}
	why := fmt.Sprintf("%.0f of the %.0f calls made during this look failed", failed, max(all, failed))
	if refusal := b.refusal(); refusal != "" {
		why += ": " + refusal
	}
	return b.failingCalls(why, "the API server's log has the error of each call"), true
}

// diagnoseProvoked takes a call for a success only if the counters show it, since a request may not have got as far as the webhook.
func (b *backend) diagnoseProvoked(ctx context.Context) (d *plan.Diagnosis, decided bool) {
	sent, failure := b.provokeCall(ctx)
	if failure != nil {
		return b.failingCalls("a trial request got: "+failure.Error(), "read the backend's log, and check its certificate"), true
	}
	if !sent {
		return nil, false
	}
	readings, _ := b.Reread(ctx, 0) // Without the counters it stays undecided.
	return b.diagnoseRising(readings)
}

func (b *backend) diagnoseEvents(ctx context.Context) (*plan.Diagnosis, error) {
	warning, err := b.lastingFailure(ctx)
	if warning == nil {
		return nil, err
	}
	why := fmt.Sprintf("%s ago an event of %s said: %s", rule.Age(b.Since(warning.Last)), warning.About, warning.Message)
	advice := "check the certificate that the backend serves, and the caBundle"
	if strings.Contains(warning.Message, "webhook response") {
		advice = "read the backend's log, and check the path and admissionReviewVersions"
	}
	return b.failingCalls(why, advice), nil
}

// refusal is the API server's own error about the webhook, if a controller has recorded one.
func (b *backend) refusal() string {
	for _, w := range b.index.Workloads {
		if w.Refusal != "" && b.failedIn(w.Refusal) {
			return w.Refusal
		}
	}
	return ""
}

// diagnoseServing probes a backend only if calls to it have failed, or if the API server's counters cannot be read.
func (b *backend) diagnoseServing(ctx context.Context) (*plan.Diagnosis, error) {
	metrics, metricsErr := access.APIServerMetrics(b.View)
	failed := b.failures(metrics)
	if metricsErr == nil && failed == 0 {
		return nil, nil
	}
	ref := b.hooks[0].ClientConfig.Service
	timeout := time.Duration(ptr.Deref(b.hooks[0].TimeoutSeconds, 10)) * time.Second
	reach, reachErr := b.ReachService(ctx, b.service, ptr.Deref(ref.Port, 443), ptr.Deref(ref.Path, ""), min(timeout, longestProbe))
	service := b.services[b.service]
	if service != nil && len(service.Spec.Selector) == 0 && reach.FoundNoPod() {
		reach, reachErr = access.Reach{}, plan.Unseen("whether the API server can reach "+b.owner.Name+": its endpoints are not pods")
	}
	switch {
	case reach.FoundNoPod():
		why := fmt.Sprintf("Service %s lists a ready endpoint that has no pod behind it on that port", b.service)
		return b.failingCalls(why, "check that controller-manager keeps the endpoints current, and check the Service's targetPort"), nil
	case reach.Failure != "":
		why := fmt.Sprintf("Service %s has a ready endpoint, and the API server cannot reach it: %s", b.service, reach.Failure)
		return b.failingCalls(why, "look for a firewall or a NetworkPolicy between the control plane and the pods, and check the port"), nil
	case b.failedWith(metrics, reach.Status):
		why := fmt.Sprintf("the backend answers %q with status %d", cmp.Or(ptr.Deref(ref.Path, ""), "/"), reach.Status)
		return b.failingCalls(why, "check the path, and read the backend's log"), nil
	case failed == 0:
		return b.diagnoseLately(ctx, false)
	}
	certificates, secretErr := b.certificates(ctx)
	if why := b.untrusted(certificates); why != "" {
		return b.failingCalls(why, "issue a certificate for that name, and put its authority in the caBundle"), nil
	}
	d, err := b.diagnoseLately(ctx, reachErr == nil && len(certificates) > 0)
	if d != nil || err == nil {
		return d, err
	}
	return nil, errors.Join(err, secretErr, rule.Optional("whether the API server can reach webhooks", reachErr))
}

// failedWith reports whether calls have failed with the HTTP status that the backend gives now.
// A healthy backend refuses the probe, which has no body, with 400 or 405. The API server counts a failure to connect as 503.
func (b *backend) failedWith(metrics access.Metrics, status int) bool {
	if slices.Contains([]int{http.StatusBadRequest, http.StatusMethodNotAllowed}, status) {
		return false
	}
	return slices.ContainsFunc(b.names(), func(name string) bool {
		failure := access.Labels{"name": name, "error_type": "calling_webhook_error", "rejection_code": strconv.Itoa(status)}
		return metrics.Sum("apiserver_admission_webhook_rejection_count", failure) > 0
	})
}

// untrusted says why no handshake can succeed. It is empty if one may.
func (b *backend) untrusted(certificates []servingCertificate) string {
	if len(b.hooks[0].ClientConfig.CABundle) > 0 && b.lastAuthority() == nil {
		return "its caBundle holds no certificate"
	}
	fits := func(c servingCertificate) bool { return c.VerifyHostname(b.host()) == nil }
	if len(certificates) == 0 || slices.ContainsFunc(certificates, fits) {
		return ""
	}
	first := certificates[0]
	return fmt.Sprintf("the certificate in Secret %s is for %s, and not for %s", first.secret, text.Some(first.DNSNames), b.host())
}

// failures counts the calls that have failed since the API servers started.
func (b *backend) failures(metrics access.Metrics) (failed float64) {
	if b.converts() {
		return metrics.Sum("apiserver_crd_conversion_webhook_duration_seconds_count",
			access.Labels{"crd_name": b.owner.Name, "succeeded": "false"})
	}
	for _, name := range b.names() {
		failed += metrics.Sum("apiserver_admission_webhook_rejection_count",
			access.Labels{"name": name, "error_type": "calling_webhook_error"})
		failed += metrics.Sum("apiserver_admission_webhook_fail_open_count", access.Labels{"name": name})
	}
	return failed
}

// calls counts all calls since the API servers started.
func (b *backend) calls(metrics access.Metrics) (all float64) {
	if b.converts() {
		return metrics.Sum("apiserver_crd_conversion_webhook_duration_seconds_count", access.Labels{"crd_name": b.owner.Name})
	}
	for _, name := range b.names() {
		all += metrics.Sum("apiserver_admission_webhook_admission_duration_seconds_count", access.Labels{"name": name})
	}
	return all
}
