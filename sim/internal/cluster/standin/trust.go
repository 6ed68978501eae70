package standin

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
)

// learnBundles notes by what the site's callees trust each host now.
func (s *Site) learnBundles(callers []*caller) {
	bundles := map[string][][]byte{}
	for _, owner := range callers {
		for _, c := range owner.callees {
			if s.callees[c.calleeID] != nil && !c.insecure {
				bundles[c.host()] = append(bundles[c.host()], c.bundle)
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for host, all := range bundles {
		slices.SortFunc(all, bytes.Compare)
		bundles[host] = slices.CompactFunc(all, bytes.Equal)
	}
	s.bundles = bundles
}

func (s *Site) bundlesOf(host string) [][]byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.bundles[host]
}

// trustsAlike reports whether all callees of a host have the same bundle.
func (s *Site) trustsAlike(host string) bool { return len(s.bundlesOf(host)) == 1 }

// trustedPair finds a certificate and its key among files, whatever their names, for which every bundle of the host vouches.
func (s *Site) trustedPair(host string, files [][]byte) *tls.Certificate {
	bundles := s.bundlesOf(host)
	for _, certificate := range files {
		chain, err := cert.ParseCertsPEM(certificate)
		if err != nil || slices.ContainsFunc(bundles, func(bundle []byte) bool { return !vouches(bundle, chain, host) }) {
			continue
		}
		for _, key := range files {
			if pair, err := tls.X509KeyPair(certificate, key); err == nil {
				return &pair
			}
		}
	}
	return nil
}

func vouches(bundle []byte, chain []*x509.Certificate, host string) bool {
	options := x509.VerifyOptions{DNSName: host, Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	options.Roots.AppendCertsFromPEM(bundle)
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	_, err := chain[0].Verify(options)
	return err == nil
}

// mountedSecrets are the values that a backend's pods will find in their Secret volumes.
func (s *Site) mountedSecrets(ctx context.Context, b backend) (files [][]byte) {
	if len(b.behind) == 0 {
		return nil
	}
	for _, need := range needsOf(b.behind[0].spec, true) {
		if need.kind != secretKind || !need.mounted {
			continue
		}
		secret, err := s.client.CoreV1().Secrets(b.service.Namespace).Get(ctx, need.name, metav1.GetOptions{})
		if err == nil {
			files = slices.AppendSeq(files, maps.Values(secret.Data))
		}
	}
	return files
}

// serverTLS serves the site's own certificate where that is trusted, and otherwise one of the stand-ins' authority.
func (s *Site) serverTLS(mounted func() [][]byte) *tls.Config {
	return &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if pair := s.trustedPair(hello.ServerName, mounted()); pair != nil {
			return pair, nil
		}
		hosts := []string{hello.ServerName}
		if hello.ServerName == "" {
			// A client does not say which address it expects.
			s.mu.Lock()
			hosts = slices.Collect(maps.Keys(s.bundles))
			s.mu.Unlock()
		}
		return new(s.ca.Issue(pki.Subject{Name: fieldManager, Hosts: hosts}).TLS()), nil
	}}
}
