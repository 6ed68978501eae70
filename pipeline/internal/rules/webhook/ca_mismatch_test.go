package webhook

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/pipeline/internal/rule/ruletest"
)

func TestDistrusted(t *testing.T) {
	const host = "hook.team.svc"
	g, ca, other := NewWithT(t), pki.NewCA("own"), pki.NewCA("other")
	pair := ca.Issue(pki.Subject{Name: "hook", Hosts: []string{host}})
	old := ca.Issue(pki.Subject{Name: "hook", Hosts: []string{host}, Expires: time.Now().Add(-time.Minute)})
	for name, c := range map[string]struct {
		data      map[string][]byte
		bundle    []byte
		found     bool
		authority []byte
	}{
		"trusted":                   {map[string][]byte{"ca": ca.Cert, "cert": pair.Cert}, ca.Cert, false, nil},
		"another authority":         {map[string][]byte{"ca": ca.Cert, "cert": pair.Cert, "key": pair.Key}, other.Cert, true, ca.Cert},
		"no bundle":                 {map[string][]byte{"z": ca.Cert, "cert": pair.Cert}, nil, true, ca.Cert},
		"a key beside the CA":       {map[string][]byte{"ca": append(ca.Key, ca.Cert...), "cert": pair.Cert}, other.Cert, true, ca.Cert},
		"the authority is not kept": {map[string][]byte{"cert": pair.Cert}, other.Cert, true, nil},
		"expired, which is no lack": {map[string][]byte{"ca": ca.Cert, "cert": old.Cert}, ca.Cert, false, nil},
		"for another service":       {map[string][]byte{"cert": ca.Issue(pki.Subject{Hosts: []string{"x.team.svc"}}).Cert}, other.Cert, false, nil},
	} {
		secret, authority := distrusted([]corev1.Secret{{Data: c.data}}, host, c.bundle)
		g.Expect(secret != nil).To(Equal(c.found), name)
		g.Expect(string(authority)).To(Equal(string(c.authority)), name)
	}
}

func TestCAMismatchNeedsAFailedCall(t *testing.T) {
	g, ca := NewWithT(t), pki.NewCA("own")
	pair := ca.Issue(pki.Subject{Name: "hook", Hosts: []string{"hook.team.svc"}})
	data, err := json.Marshal(map[string][]byte{"ca.crt": ca.Cert, "tls.crt": pair.Cert})
	g.Expect(err).NotTo(HaveOccurred())
	backend := app(ruletest.Running)
	backend.Spec = "volumes: [{name: tls, secret: {secretName: tls}}]"
	objects := []string{configuration("Validating", ingressRule), backend.YAML(), ruletest.Object("Secret", "team/tls", "data: "+string(data))}
	failed := ruletest.Metrics(`apiserver_admission_webhook_rejection_count{name="hook.example.com",error_type="calling_webhook_error"} 3`)

	g.Expect(look(t, map[string]http.HandlerFunc{"/metrics": failed}, objects...).Summaries()).To(ConsistOf("webhook-ca-mismatch policy: SetCABundle"))
	g.Expect(look(t, nil, objects...).Summaries()).To(BeEmpty())
}
