package webhook

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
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
