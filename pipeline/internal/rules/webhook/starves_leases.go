package webhook

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/admission"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:   format.WebhookStarvesLeases,
		System:  rule.Webhooks,
		Subject: configurationSubject,
		Evidence: "A lease of the control plane has lapsed, and calls to a webhook that sees its renewals have been slow. " +
			"Either more are during the look, or its ready endpoint does not answer",
		Remedy:    "Exempt Leases from that webhook",
		Reads:     reads(access.MetricsReads("namespaces", "services/proxy")...),
		DependsOn: dependsOn,
		Detect:    starvesLeases,
	})
}

// starvesLeases looks at every webhook, whatever its policy: Ignore lets a write through only after the timeout.
func starvesLeases(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	all, err := configurations(v)
	if err != nil || len(all) == 0 {
		return nil, err
	}
	lapsed, err := v.Lapsed(ctx)
	if len(lapsed) == 0 {
		return nil, err
	}
	lease, system := &lapsed[0], &corev1.Namespace{}
	if err := v.Kube.Get(ctx, client.ObjectKey{Name: lease.Namespace}, system); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("why nobody renews lease %s: %w", lease.Name, err)
	}
	// One plan has every such webhook, since the leases come back only when none holds them up.
	var unchecked error
	d := plan.Diagnosis{Affected: "every workload: no pod is created, replaced or scheduled"}
	for _, configuration := range all {
		for _, hook := range configuration.Fields.Webhooks {
			sees, unknown := admission.Matches(ctx, hook, renewal(lease, system))
			if !sees && unknown == nil {
				continue
			}
			slow, err := slowNow(ctx, v, hook)
			if err != nil {
				unchecked = errors.Join(unchecked, fmt.Errorf("why nobody renews lease %s: %w", lease.Name, err))
			}
			if slow == "" {
				continue
			}
			evidence := fmt.Sprintf("lease %s was last renewed %s ago; webhook %s sees each renewal and may take %d s, and %s",
				lease.Name, rule.Age(v.Since(lease.Spec.RenewTime.Time)), hook.Name, ptr.Deref(hook.TimeoutSeconds, 10), slow)
			d = exempt(d, configuration.Ref, hook.Name, evidence)
		}
	}
	if len(d.Steps) == 0 {
		return nil, unchecked
	}
	await := plan.Do(action.AwaitLeaders{}, "wait for the leases", "their holders restart, and can then replace the webhook's pods")
	d.Steps = append(d.Steps, await.Lasting())
	for _, lease := range lapsed {
		d = d.Through(plan.Object{Kind: "Lease", Namespace: lease.Namespace, Name: lease.Name})
	}
	return []plan.Diagnosis{d}, unchecked
}

// slowNow is the evidence that a webhook which has had slow calls still has them. It is empty if there is none.
// It may have to wait for the next call, which a lease's holder makes every few seconds.
func slowNow(ctx context.Context, v *access.View, hook admissionv1.ValidatingWebhook) (string, error) {
	const looks = 10
	count := func(m access.Metrics) float64 { return m.SlowCalls(hook.Name) }
	first, err := access.APIServerMetrics(v)
	if count(first) == 0 {
		return "", err
	}
	if failure := deadEndpoint(ctx, v, hook.ClientConfig); failure != "" {
		return fmt.Sprintf("%.0f calls to it have taken over %s; the API server cannot reach its endpoint now: %s",
			count(first), access.SlowCall, failure), nil
	}
	for range looks {
		readings, err := v.Reread(ctx, v.SecondLook/2)
		if slow := readings.Growth(count); slow > 0 {
			return fmt.Sprintf("%.0f calls to it took over %s during this look", slow, access.SlowCall), nil
		}
		if err != nil {
			return "", err
		}
	}
	return "", nil
}

var hangs = regexp.MustCompile(`no answer within|timeout|timed out|no route to host`)

// deadEndpoint says why a call would wait for a ready endpoint in vain. A refusal or a failed handshake holds up no request.
func deadEndpoint(ctx context.Context, v *access.View, config admissionv1.WebhookClientConfig) string {
	// What cannot be read is no evidence, and webhook-calls-failing reports it.
	services, _ := v.Services()
	serving, _ := v.Serving()
	key := serviceOf(config)
	if !serving[key] || services[key] == nil || len(services[key].Spec.Selector) == 0 {
		return ""
	}
	reach, _ := v.ReachService(ctx, key, ptr.Deref(config.Service.Port, 443), ptr.Deref(config.Service.Path, ""), access.SlowCall)
	if !hangs.MatchString(reach.Failure) {
		return ""
	}
	return reach.Failure
}

// renewal is the request with which controller-manager or the scheduler renews its lease, which has its user's name.
func renewal(lease *coordinationv1.Lease, namespace *corev1.Namespace) admission.Request {
	return admission.Request{
		Operation: admissionv1.Update, Resource: coordinationv1.SchemeGroupVersion.WithResource("leases"), Kind: "Lease",
		Object: lease, Namespace: namespace, User: &user.DefaultInfo{Name: "system:" + lease.Name, Groups: []string{user.AllAuthenticated}},
	}
}

func exempt(d plan.Diagnosis, configuration access.Ref, hook, evidence string) plan.Diagnosis {
	step := plan.Do(action.ExemptLeases{Hook: action.Hook{Configuration: configuration, Name: hook}}, "exempt Leases from "+hook,
		"each renewal waits for it, even under Ignore")
	d.Steps = append(d.Steps, step.Disrupting().Lasting())
	if d.Names(configuration.Name) {
		return d
	}
	return d.And(plan.Repair(configuration.Name, evidence)).Through(plan.Object{Kind: configuration.Kind, Name: configuration.Name})
}
