package rules_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/rule/ruletest"
	"github.com/relapse-harness/relapse/pipeline/internal/rules"
)

const day = 24 * time.Hour

// clientPair makes a certificate and its key, in PEM.
func clientPair(t *testing.T, life time.Duration, end time.Time) (certificate, key []byte) {
	t.Helper()
	_, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotBefore: end.Add(-life), NotAfter: end}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	if err != nil {
		t.Fatal(err)
	}
	key, err = x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		t.Fatal(err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
}

func TestTheKubeconfigsCertificate(t *testing.T) {
	accepts, refuses := ruletest.Text(200, `{"versions":["v1"]}`), ruletest.Refusal(401, metav1.StatusReasonUnauthorized, "Unauthorized")
	for name, c := range map[string]struct {
		life, left time.Duration
		answer     http.HandlerFunc
		says       string
	}{
		"near its end":                 {year, 3 * day, accepts, "expires at 2024-05-04"},
		"far from its end":             {year, 30 * day, accepts, ""},
		"a month's, and half gone":     {30 * day, 12 * day, accepts, ""},
		"a login's last minutes":       {12 * time.Hour, time.Minute, accepts, ""},
		"expired":                      {year, -day, refuses, "expired at 2024-04-30"},
		"expired, beside a good token": {year, -day, accepts, ""},
		"refused for another reason":   {year, 30 * day, refuses, ""},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Date", ruletest.Now.Format(http.TimeFormat))
				c.answer(w, r)
			}))
			t.Cleanup(server.Close)
			config := &rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
			config.CertData, config.KeyData = clientPair(t, c.life, ruletest.Now.Add(c.left))
			found, err := rules.Find("kubeconfig-cert-expiring").Detect(t.Context(), access.ForCluster(config).Look(t.Context()))
			if (len(found) > 0) != (c.says != "") || !strings.Contains(fmt.Sprint(found), c.says) {
				t.Errorf("got %v, %v; want %q", found, err, c.says)
			}
		})
	}
}

func TestTheClientCertificateForEtcd(t *testing.T) {
	for name, c := range map[string]struct {
		life, left time.Duration
		want       int
	}{
		"near its end":           {year, 3 * day, 1},
		"far from its end":       {year, 30 * day, 0},
		"a login's last minutes": {12 * time.Hour, time.Minute, 0},
	} {
		file := filepath.Join(t.TempDir(), "client.crt")
		certificate, _ := clientPair(t, c.life, time.Now().Add(c.left))
		if err := os.WriteFile(file, certificate, 0o600); err != nil {
			t.Fatal(err)
		}
		systems := access.New(format.Target{Etcd: &format.Etcd{CertFile: file}})
		found, err := rules.Find("etcd-client-cert-expiring").Detect(t.Context(), systems.Look(t.Context()))
		if len(found) != c.want || err != nil {
			t.Errorf("%s: got %v, %v", name, found, err)
		}
	}
}

func TestAKubeletsRenewal(t *testing.T) {
	const serving, client = "kubernetes.io/kubelet-serving", "kubernetes.io/kube-apiserver-client-kubelet"
	request := func(signer, age, status string) string {
		return object("CertificateSigningRequest", "csr-"+age+", creationTimestamp: @"+age,
			`spec: {signerName: `+signer+`, username: "system:node:a"}, status: {`+status+`}`)
	}
	asked := func(signer string, ages ...string) []string {
		objects := list(ruletest.Node("a", ""))
		for _, age := range ages {
			objects = append(objects, request(signer, age, ""))
		}
		return objects
	}
	hour := list("5m", "20m", "35m", "50m", "65m")
	run(t,
		check{name: "serving", objects: asked(serving, hour...), want: list("kubelet-cert-not-renewed " + serving)},
		check{name: "client", objects: asked(client, hour...), want: list("kubelet-cert-not-renewed " + client)},
		check{name: "not for long", objects: asked(serving, "5m", "20m")},
		check{name: "just issued", objects: append(asked(serving, hour...), request(serving, "1m", "certificate: eA=="))},
		check{name: "issued, and that request is gone", objects: asked(serving, "90m", "105m", "120m")},
		check{name: "a new request beside leftovers", objects: asked(serving, "2s", "9h")},
	)
}

func TestAWebhooksManagedCertificate(t *testing.T) {
	hook, backend := webhook("Validating", "Fail", authority("ca", year)), hookBackend(ruletest.Running)
	managed := func(life, left, renewBefore time.Duration) string {
		end := ruletest.Now.Add(left)
		stamp := func(before time.Duration) string { return end.Add(-before).Format(time.RFC3339) }
		return object("cert-manager.io/v1 Certificate", "policy/serving", fmt.Sprintf(`spec: {secretName: tls, dnsNames: [hook.policy.svc]},
 status: {notBefore: %q, notAfter: %q, renewalTime: %q, conditions: [{type: Issuing, message: the issuer is gone}]}`,
			stamp(life), stamp(0), stamp(renewBefore)))
	}
	late, expired := managed(90*day, 2*day, 30*day), managed(90*day, -day, 30*day)
	overdue, found := list("webhook-cert-not-renewed policy/serving"), list("webhook-ca-expired policy")
	forbidden := ruletest.Refusal(403, metav1.StatusReasonForbidden, "no")
	quiet := paths{"/metrics": failedCalls("3", "90", "503"), "/api/v1/namespaces/policy/secrets/tls": forbidden}
	run(t,
		check{name: "near its end", objects: list(hook, backend, late), want: overdue, says: "the issuer is gone"},
		check{name: "two configurations", objects: list(hook, webhook("Mutating", "Ignore", ""), backend, late), want: overdue},
		check{name: "it explains no failed call", objects: list(hook, backend, late),
			want:  list("webhook-cert-not-renewed policy/serving", "webhook-calls-failing policy"),
			paths: paths{"/metrics": failedCalls("3", "90", "503"), hookPath: unreachable}},
		check{name: "expired, and no call is made", objects: list(hook, backend, expired), paths: quiet, want: found, says: "expired at"},
		check{name: "expired, and calls fail", objects: list(hook, backend, expired), want: found,
			paths: paths{"/metrics": failedCalls("{{n}}", "{{n}}", "503")}},
		check{name: "the authority has expired too", want: found,
			objects: list(webhook("Validating", "Fail", authority("ca", -day)), backend, expired)},
		check{name: "short-lived, and being renewed", objects: list(hook, backend, managed(time.Hour, 10*time.Minute, 20*time.Minute))},
		check{name: "renewed late on purpose", objects: list(hook, backend, managed(90*day, 2*day, day))},
		check{name: "another Secret", objects: list(hook, backend, strings.Replace(expired, "secretName: tls", "secretName: old", 1))},
		check{name: "another name", objects: list(hook, backend, strings.Replace(expired, "hook.policy.svc", "metrics.policy.svc", 1))},
		check{name: "not issued yet", objects: list(hook, backend,
			object("cert-manager.io/v1 Certificate", "policy/serving", "spec: {secretName: tls, dnsNames: [hook.policy.svc]}"))},
		check{name: "an older role", objects: list(hook, backend, late), says: "when the certificates of webhooks expire",
			paths: paths{"/apis/cert-manager.io/v1/certificates": forbidden}},
	)
}
