package rules_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/relapse-harness/relapse/pipeline/internal/rule/ruletest"
)

// authority makes a self-signed certificate for a host, as base64 of PEM. It ends some time after ruletest.Now, or before.
func authority(host string, left time.Duration) string {
	_, key, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{
		DNSNames: []string{host}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: ruletest.Now.AddDate(-1, 0, 0), NotAfter: ruletest.Now.Add(left),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		panic(err)
	}
	return base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

const (
	year     = 365 * 24 * time.Hour
	hookPath = "/api/v1/namespaces/policy/services/https:hook:443/proxy"
)

func webhook(kind, policy, bundle string) string {
	return object(kind+"WebhookConfiguration", "policy", fmt.Sprintf(`webhooks: [{name: hook.example, failurePolicy: %s,
 clientConfig: {caBundle: %q, service: {namespace: policy, name: hook}},
 rules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}]}]`, policy, bundle))
}

func hookBackend(pods ...string) string {
	return app{Namespace: "policy", Name: "hook", Pods: pods, Port: 443, Spec: "volumes: [{name: tls, secret: {secretName: tls}}]"}.YAML()
}

func hookSecret(certificate string) string {
	return object("Secret", "policy/tls", "data: {tls.crt: "+certificate+"}")
}

func failedCalls(failed, all, code string) http.HandlerFunc {
	return ruletest.Metrics(
		`apiserver_admission_webhook_rejection_count{name="hook.example",`+
			`error_type="calling_webhook_error",rejection_code="`+code+`"} `+failed,
		`apiserver_admission_webhook_admission_duration_seconds_count{name="hook.example"} `+all,
		`apiserver_admission_webhook_admission_duration_seconds_bucket{name="hook.example",le="2.5"} `+all)
}

var unreachable = ruletest.Refusal(503, metav1.StatusReasonServiceUnavailable,
	"error trying to reach service: dial tcp 10.0.0.1:443: i/o timeout")

var noPods = ruletest.Refusal(503, metav1.StatusReasonServiceUnavailable, `no endpoints available for service "hook"`)

// byHand is a Service with no selector, and an endpoint that is not a pod.
var byHand = list(object("Service", "policy/hook", "spec: {ports: [{port: 443}]}"),
	object("EndpointSlice", "policy/hook, labels: {kubernetes.io/service-name: hook}", "endpoints: [{addresses: [192.0.2.1]}]"))

func TestWebhookCalls(t *testing.T) {
	good := authority("hook.policy.svc", year)
	hook := webhook("Validating", "Fail", good)
	serving := list(hook, hookBackend(ruletest.Running), hookSecret(good))
	failing := list("webhook-calls-failing policy")
	other := authority("hook.other.svc", year)
	external := append(list(hook), byHand...)
	run(t,
		check{
			name: "endpoints that are not pods", objects: external, says: "its endpoints are not pods", incomplete: true,
			paths: paths{"/metrics": failedCalls("3", "90", "503"), hookPath: noPods},
		},
		check{
			name: "endpoints that are not pods, and fail", objects: external, want: failing, says: "during this look failed",
			paths: paths{"/metrics": failedCalls("{{n}}", "{{n}}", "503"), hookPath: noPods},
		},
		check{
			name: "an endpoint whose pod is gone", objects: serving, want: failing, says: "controller-manager keeps the endpoints current",
			paths: paths{"/metrics": failedCalls("3", "90", "503"), hookPath: noPods},
		},
		check{name: "old failures, and calls succeed", objects: serving, paths: paths{"/metrics": failedCalls("9", "1{{n}}", "503")}},
		check{name: "failures are rising", objects: serving, paths: paths{"/metrics": failedCalls("{{n}}", "{{n}}", "503")}, want: failing},
		check{
			name: "a firewall", objects: serving, want: failing, says: "i/o timeout",
			paths: paths{"/metrics": failedCalls("3", "90", "503"), hookPath: unreachable},
		},
		check{
			name: "a firewall, and no metrics", objects: serving, want: failing,
			paths: paths{"/metrics": ruletest.Refusal(403, metav1.StatusReasonForbidden, "no"), hookPath: unreachable},
		},
		check{
			name: "a wrong path", objects: serving, want: failing, says: "status 404",
			paths: paths{"/metrics": failedCalls("3", "90", "404"), hookPath: ruletest.Text(404, "no such page")},
		},
		check{
			name: "a certificate for another name", objects: list(webhook("Validating", "Fail", other), hookBackend(ruletest.Running),
				hookSecret(other)),
			paths: paths{"/metrics": failedCalls("3", "90", "503")}, want: failing, says: "not for hook.policy.svc",
		},
		check{name: "a restart that nobody has met", objects: list(hook, hookBackend(ruletest.Starting)), says: "is starting"},
		check{name: "Ignore and no backend", objects: list(webhook("Validating", "Ignore", good))},
	)
}

func TestWebhookEvents(t *testing.T) {
	good := authority("hook.policy.svc", year)
	hook, backend := webhook("Validating", "Fail", good), hookBackend(ruletest.Running)
	event := func(age, problem string) string {
		message := `failed calling webhook "hook.example": failed to call webhook: ` + problem
		return strings.Replace(ruletest.Warning("Kustomization", "flux", "apps", "ReconciliationFailed", message), "@1s", age, 1)
	}
	const expired = "tls: failed to verify certificate: x509: certificate has expired"
	const invalid = "received invalid webhook response: webhook response was absent"
	recent := event("@1m", expired)
	rewritten := strings.Replace(hook, "name: policy,", "name: policy, managedFields: [{manager: heal, time: @5s}],", 1)
	restarted := strings.Replace(backend, "type: Ready,", "type: Ready, lastTransitionTime: @5s,", 1)
	forbidden := ruletest.Refusal(403, metav1.StatusReasonForbidden, "no")
	quiet := paths{"/metrics": failedCalls("3", "90", "503"), "/api/v1/namespaces/policy/secrets/tls": forbidden}
	failing := list("webhook-calls-failing policy")
	const unknown = "whether calls to policy still fail"
	run(t,
		check{name: "a recent event", objects: list(hook, backend, recent), paths: quiet, want: failing, says: "has expired"},
		check{name: "no metrics", objects: list(hook, backend, recent), paths: paths{"/metrics": forbidden}, want: failing},
		check{name: "an old event", objects: list(hook, backend, event("@20m", expired)), paths: quiet, incomplete: true, says: unknown},
		check{name: "one timeout", objects: list(hook, backend, event("@1m", "context deadline exceeded")), paths: quiet, incomplete: true, says: unknown},
		check{name: "an invalid answer", objects: list(hook, backend, event("@1m", invalid)), paths: quiet, want: failing, says: invalid},
		check{name: "an invalid answer, and a new pod since", objects: list(hook, restarted, event("@1m", invalid)), paths: quiet,
			incomplete: true, says: unknown},
		check{name: "what is unknown has the last error", objects: list(hook, backend, event("@20m", "EOF")), paths: quiet,
			incomplete: true, says: "failed to call webhook: EOF; to find out"},
		check{name: "a new caBundle since", objects: list(rewritten, backend, recent), paths: quiet, incomplete: true, says: unknown},
		check{name: "a renewal since", paths: quiet, incomplete: true, says: unknown, objects: list(hook, backend, recent,
			object("cert-manager.io/v1 Certificate", "policy/serving", "spec: {secretName: tls, dnsNames: [hook.policy.svc]}, status: {notBefore: @5s}"))},
		check{name: "a new pod since", objects: list(hook, restarted, recent), paths: quiet, incomplete: true, says: unknown},
		check{name: "calls succeed now", objects: list(hook, backend, recent), paths: paths{"/metrics": failedCalls("3", "9{{n}}", "503")}},
		check{
			name: "a good Secret, and no call", objects: list(hook, backend, hookSecret(good)), incomplete: true, says: unknown,
			paths: paths{"/metrics": failedCalls("3", "90", "503")},
		},
	)
}

func TestADryRunTellsWhetherCallsStillFail(t *testing.T) {
	good := authority("hook.policy.svc", year)
	strict := list(webhook("Validating", "Fail", good), hookBackend(ruletest.Running), hookSecret(good))
	lenient := append(list(webhook("Validating", "Ignore", good)), strict[1:]...)
	byURL := list(strings.Replace(strict[0], "service: {namespace: policy, name: hook}", "url: 'https://hook.invalid'", 1), strict[1])
	nothingToCopy := append(list(object("Namespace", "shop", ""),
		strings.Replace(strict[0], "[UPDATE], resources: [pods]", "[CREATE], resources: [configmaps]", 1)), strict[1:]...)
	// with answers the dry run, and then counts that many more calls.
	with := func(c check, answer http.HandlerFunc, calls, failures int64) check {
		var sent atomic.Int64
		c.dryRun = func(w http.ResponseWriter, r *http.Request) {
			sent.Store(1)
			answer(w, r)
		}
		c.paths = paths{"/metrics": func(w http.ResponseWriter, r *http.Request) {
			failedCalls(fmt.Sprint(3+sent.Load()*failures), fmt.Sprint(90+sent.Load()*calls), "503")(w, r)
		}}
		return c
	}
	admitted := ruletest.Text(200, `{"apiVersion":"v1","kind":"Pod"}`)
	expired := ruletest.Refusal(500, metav1.StatusReasonInternalError, `failed calling webhook "hook.example": x509: certificate has expired`)
	quiet := paths{"/metrics": failedCalls("3", "90", "503")}
	const failing, unknown = "webhook-calls-failing policy", "whether calls to policy still fail"
	run(t,
		with(check{name: "it is admitted", objects: strict}, admitted, 1, 0),
		with(check{name: "there is no object to copy", objects: nothingToCopy}, ruletest.Text(200, `{"apiVersion":"v1","kind":"ConfigMap"}`), 1, 0),
		with(check{name: "the call fails", objects: strict, want: list(failing), says: "has expired"}, expired, 1, 1),
		with(check{name: "it fails open", objects: lenient, want: list(failing + " (workload)")}, admitted, 1, 1),
		with(check{name: "it never gets to the webhook", objects: strict, incomplete: true, says: unknown}, admitted, 0, 0),
		with(check{name: "behind a URL", objects: byURL, want: list(failing)}, expired, 1, 1),
		check{name: "behind a URL, and no right to write", objects: byURL, paths: quiet, incomplete: true, says: unknown},
		check{name: "Ignore, and no right to write", objects: lenient, paths: quiet, says: unknown},
	)
}

func TestWebhookCertificates(t *testing.T) {
	good, expired := authority("hook.policy.svc", year), authority("hook.policy.svc", -time.Hour)
	failed := paths{"/metrics": failedCalls("3", "3", "503")}
	backend := hookBackend(ruletest.Running)
	issuer := list(webhook("Validating", "Fail", expired), strings.ReplaceAll(hookBackend(ruletest.Starting),
		"containers: [{", "containers: [{args: [--dynamic-serving-ca-secret-name=tls], "))
	run(t,
		check{name: "its own issuer", objects: append(issuer, hookSecret(expired)), want: list("webhook-ca-expired policy (repair)")},
		check{name: "its own issuer, and renewed", objects: append(issuer, hookSecret(good)), want: list("webhook-ca-expired policy")},
		check{name: "authority", objects: list(webhook("Validating", "Fail", expired), backend), paths: failed,
			want: list("webhook-ca-expired policy")},
		check{
			name: "certificate", objects: list(webhook("Validating", "Fail", good), backend, hookSecret(expired)), paths: failed,
			want: list("webhook-ca-expired policy"), says: "Secret policy/tls expired",
		},
		check{
			name: "near its end", objects: list(webhook("Validating", "Fail", authority("hook", 48*time.Hour)), backend),
			want: list("webhook-ca-expiring policy"),
		},
	)
}

func TestAGetTellsWhetherConversionsStillFail(t *testing.T) {
	bundle := authority("hook.policy.svc", year)
	definition := object("CustomResourceDefinition", "claims.example", `spec: {versions: [{name: v1}, {name: v2}],
 conversion: {webhook: {clientConfig: {caBundle: `+bundle+`, service: {namespace: policy, name: hook}}}}}`)
	objects := list(definition, hookBackend(ruletest.Running), hookSecret(bundle), object("example/v2 Claim", "shop/first", ""))
	// with answers the get, which alone makes a call.
	with := func(c check, answer http.HandlerFunc) check {
		const calls = `apiserver_crd_conversion_webhook_duration_seconds_count{crd_name="claims.example",succeeded="%t"} %d`
		var gets atomic.Int64
		c.objects, c.asksFirst, c.dryRun = objects, list("claims.example"), http.NotFound
		c.paths = paths{
			"/apis/example/v2/namespaces/shop/claims/first": func(w http.ResponseWriter, r *http.Request) {
				gets.Add(1)
				answer(w, r)
			},
			"/metrics": func(w http.ResponseWriter, r *http.Request) {
				ruletest.Metrics(fmt.Sprintf(calls, false, 3), fmt.Sprintf(calls, true, 90+gets.Load()))(w, r)
			},
		}
		return c
	}
	const refused = "conversion webhook for example/v1, Kind=Claim failed: EOF"
	run(t,
		with(check{name: "it is converted"}, ruletest.Text(200, "{}")),
		with(check{name: "the call fails", want: list("webhook-calls-failing claims.example"), says: refused},
			ruletest.Refusal(500, metav1.StatusReasonInternalError, refused)),
	)
}

func TestConversionMisaddressed(t *testing.T) {
	bundle := authority("hook.policy.svc", year)
	definition := object("CustomResourceDefinition", "claims.example", `spec: {versions: [{name: v1}, {name: v2}],
 conversion: {webhook: {clientConfig: {caBundle: `+bundle+`, service: {namespace: kube-system, name: hook}}}}}`)
	run(t,
		check{
			name: "its own backend", objects: list(definition, hookBackend(ruletest.Running), hookSecret(bundle)),
			want: list("conversion-misaddressed claims.example (repair)"), says: "in namespace kube-system",
		},
		check{
			name: "a stranger of the same name", objects: list(definition, hookBackend(ruletest.Running),
				hookSecret(authority("hook.policy.svc", year))),
			want: list("conversion-misaddressed claims.example"),
		},
	)
}

func TestServiceSelectsStrangers(t *testing.T) {
	web := app{Namespace: "shop", Name: "web", Pods: one, Port: 80, Labels: "tier: front"}.YAML()
	service := object("Service", "shop/front", "spec: {selector: {tier: front}, ports: [{port: 80, targetPort: 80}]}")
	run(t,
		check{
			name: "a stranger", objects: list(web, service,
				app{Namespace: "shop", Name: "mailer", Pods: one, Labels: "tier: front"}.YAML()),
			want: list("service-selects-strangers shop/front (workload)"), says: "deployment/mailer",
		},
		check{name: "a canary", objects: list(web, service,
			app{Namespace: "shop", Name: "canary", Pods: one, Port: 80, Labels: "tier: front"}.YAML())},
	)
}

func TestInjectorOnUpdate(t *testing.T) {
	held := object("Pod", "shop/job, finalizers: [batch.kubernetes.io/job-tracking]", "status: {phase: Succeeded}")
	injector := list(webhook("Mutating", "Fail", ""), hookBackend(ruletest.Running))
	run(t,
		check{name: "a pod is held", objects: append(injector, held), want: list("injector-on-update policy")},
		check{name: "no pod is held", objects: injector},
		check{
			name: "no controller", objects: append(injector, held, ruletest.Lease("kube-controller-manager", "@1h"),
				object("Namespace", "kube-system", "")),
			want: list("leader-lease-lapsed kube-controller-manager"),
		},
	)
}

func TestAPIServices(t *testing.T) {
	api := func(status, since string) string {
		return object("APIService", "v1.metrics.example",
			`spec: {group: metrics.example, version: v1, service: {namespace: policy, name: hook}},
 status: {conditions: [{type: Available, status: "`+status+`", reason: Why, lastTransitionTime: `+since+`}]}`)
	}
	down := api("False", "@5s")
	const found = "apiservice-unavailable v1.metrics.example"
	run(t,
		check{name: "restarting", objects: list(down, hookBackend(ruletest.Starting)), says: "is starting"},
		check{name: "just back", objects: list(down, hookBackend(ruletest.Running)), says: "is back"},
		check{name: "starting for too long", objects: list(api("False", "@10m"), hookBackend(ruletest.Starting)), want: list(found)},
		check{name: "crashing", objects: list(down, hookBackend(ruletest.Crashing)), want: list(found), says: "keeps crashing"},
		check{name: "at zero", objects: list(down, hookBackend()), want: list(found + " (repair)")},
		check{name: "uninstalled", objects: list(down), want: list(found + " (repair)"), says: "[disruptive]"},
		check{
			name: "a firewall", objects: list(down, hookBackend(ruletest.Running)), want: list(found), says: "firewall",
			paths: paths{hookPath + "/apis/metrics.example/v1": unreachable},
		},
		check{
			name: "an endpoint whose pod is gone", objects: list(down, hookBackend(ruletest.Running)), want: list(found),
			says: "has no pod behind it", paths: paths{hookPath + "/apis/metrics.example/v1": noPods},
		},
		check{
			name: "endpoints that are not pods", objects: append(list(down), byHand...), want: list(found),
			says: "its endpoints are not pods", paths: paths{hookPath + "/apis/metrics.example/v1": noPods},
		},
		check{name: "marked Available", objects: list(api("True", "@1h")), paths: paths{"/apis/metrics.example/v1": unreachable},
			want: list(found)},
	)
}
