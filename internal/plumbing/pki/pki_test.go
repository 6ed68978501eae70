package pki

import (
	"crypto/x509"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestExpiry(t *testing.T) {
	g, lastWeek := NewWithT(t), time.Now().AddDate(0, 0, -7)
	verify := func(ca *CA, expires, at time.Time) error {
		leaf := ca.Issue(Subject{Name: "hook", Expires: expires}).TLS().Leaf
		_, err := leaf.Verify(x509.VerifyOptions{Roots: ca.Pool(), CurrentTime: at})
		return err
	}
	expired := MatchError(ContainSubstring("certificate has expired"))
	g.Expect(verify(NewCA("ca"), time.Time{}, time.Now())).To(Succeed())
	g.Expect(verify(NewCA("ca"), lastWeek, time.Now())).To(expired)
	g.Expect(verify(NewExpiringCA("ca", lastWeek), time.Time{}, time.Now())).To(expired)
	g.Expect(verify(NewExpiringCA("ca", lastWeek), lastWeek, lastWeek.Add(-time.Hour))).To(Succeed())
}
