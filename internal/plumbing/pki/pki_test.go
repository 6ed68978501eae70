package pki

import (
	"crypto/x509"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestExpiry(t *testing.T) {
	g, lastWeek := NewWithT(t), time.Now().AddDate(0, 0, -7)
	verify := func(ca *CA, expires, at time.Time) error {
		leaf := ca.Issue(Subject{Name: "hook", Hosts: []string{"hook"}, Expires: expires}).TLS().Leaf
		_, err := leaf.Verify(x509.VerifyOptions{Roots: ca.Pool(), CurrentTime: at})
		return err
	}
	expired := MatchError(ContainSubstring("certificate has expired"))
	g.Expect(verify(NewCA("ca"), time.Time{}, time.Now())).To(Succeed())
	g.Expect(verify(NewCA("ca"), lastWeek, time.Now())).To(expired)
	g.Expect(verify(NewExpiringCA("ca", lastWeek), time.Time{}, time.Now())).To(expired)
	g.Expect(verify(NewExpiringCA("ca", lastWeek), lastWeek, lastWeek.Add(-time.Hour))).To(Succeed())
}

func TestOpenSSLVerifiesStrictly(t *testing.T) {
	if _, err := exec.LookPath("openssl"); err != nil {
		t.Skip("openssl is not installed")
	}
	ca, namesake, hosts := NewCA("ca"), NewCA("ca"), []string{"*.team.svc", "10.0.0.1"}
	for name, tt := range map[string]struct {
		leaf  Pair
		flags []string
		want  string
	}{
		"a server":                 {ca.Issue(Subject{Name: "hook", Hosts: hosts}), []string{"-purpose", "sslserver", "-verify_hostname", "hook.team.svc"}, ": OK"},
		"a client":                 {ca.Issue(Subject{Name: "me", Groups: []string{"us"}}), []string{"-purpose", "sslclient"}, ": OK"},
		"its authority's name":     {ca.Issue(Subject{Name: "ca", Hosts: hosts}), nil, ": OK"},
		"the authority itself":     {ca.Pair, nil, ": OK"},
		"a client that serves":     {ca.Issue(Subject{Name: "me"}), []string{"-purpose", "sslserver"}, "certificate purpose"},
		"an authority of one name": {namesake.Issue(Subject{Name: "hook", Hosts: hosts}), nil, "unable to get local issuer certificate"},
	} {
		g, dir := NewWithT(t), t.TempDir()
		g.Expect(ca.Write(filepath.Join(dir, "ca"))).To(Succeed())
		g.Expect(tt.leaf.Write(filepath.Join(dir, "leaf"))).To(Succeed())
		args := append([]string{"verify", "-x509_strict", "-CAfile", "ca.crt"}, tt.flags...)
		verify := exec.Command("openssl", append(args, "leaf.crt")...)
		verify.Dir = dir
		output, _ := verify.CombinedOutput() // The output has the verdict.
		g.Expect(string(output)).To(ContainSubstring(tt.want), name)
	}
}
