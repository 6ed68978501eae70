package node

import (
	"crypto/tls"
	"net/netip"
	"testing"

	. "github.com/onsi/gomega"
	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
)

func TestAKubeletServesNothingUntilItsRequestIsSigned(t *testing.T) {
	l := newLab(t, wait)
	address := netip.AddrPortFrom(IP(l.index), kubeletPort)
	handshake := func() error {
		c, err := l.Network.Dial(t.Context(), l.Place(), address)
		l.Expect(err).NotTo(HaveOccurred())
		defer c.Close()
		return tls.Client(c, &tls.Config{RootCAs: l.CA.Pool(), ServerName: address.Addr().String()}).HandshakeContext(t.Context())
	}
	l.Expect(handshake()).To(Succeed())

	l.write(ConfigFile, DefaultConfig)
	l.Expect(l.BootstrapServing(l.Client)).To(Succeed())
	l.Expect(l.Serves()).To(BeFalse())
	l.Expect(l.host.Load().ReadFile(ConfigFile)).To(HaveSuffix("\nserverTLSBootstrap: true\n"))
	l.Expect(handshake()).To(MatchError("remote error: tls: internal error"))
	l.Eventually(func() (*certificatesv1.CertificateSigningRequestList, error) {
		return l.Client.CertificatesV1().CertificateSigningRequests().List(l.ctx, metav1.ListOptions{})
	}).Should(HaveField("Items", ConsistOf(HaveField("Spec.SignerName", certificatesv1.KubeletServingSignerName))))

	pair := l.CA.Issue(pki.Subject{Hosts: []string{address.Addr().String()}})
	l.Expect(l.bootstrap.Update(pair.Cert, pair.Key)).Error().NotTo(HaveOccurred())
	l.Expect(handshake()).To(Succeed())
	l.Expect(l.Serves()).To(BeTrue())

	l.Expect(l.SetKubelet(true)).To(Succeed())
	l.Expect(l.limits).NotTo(Receive())
	l.write(ConfigFile, DefaultConfig)
	l.Expect(l.SetKubelet(true)).To(Succeed())
	l.Expect(l.limits).To(Receive(ContainSubstring("serverTLSBootstrap is not modelled")))
}
