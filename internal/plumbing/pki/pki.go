// Package pki issues the certificates of one run. Keys are ECDSA, which takes
// microseconds to generate where RSA takes tenths of a second.
package pki

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	certutil "k8s.io/client-go/util/cert"
)

// Pair is a certificate and its key, in PEM.
type Pair struct{ Cert, Key []byte }

// CA is a certificate authority.
type CA struct {
	Pair
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// Subject is whom a certificate is for.
type Subject struct {
	Name   string
	Groups []string
	// Hosts are DNS names and IP addresses. Without any, the certificate is only for a client.
	Hosts []string
	// Expires is a year from now by default.
	Expires time.Time
}

// NewCA makes a self-signed authority that is good for ten years, as kubeadm's are.
func NewCA(name string) *CA { return NewExpiringCA(name, time.Now().AddDate(10, 0, 0)) }

// NewExpiringCA makes a self-signed authority that is good until a time, which may be past.
func NewExpiringCA(name string, expires time.Time) *CA {
	cert := template(Subject{Name: name, Expires: expires})
	cert.IsCA, cert.KeyUsage, cert.ExtKeyUsage = true, x509.KeyUsageCertSign|x509.KeyUsageCRLSign|x509.KeyUsageDigitalSignature, nil
	ca := &CA{cert: cert, key: newKey()}
	ca.Pair = ca.sign(cert, ca.key)
	block, _ := pem.Decode(ca.Cert)
	ca.cert = must(x509.ParseCertificate(block.Bytes))
	return ca
}

// LoadCA reads an authority that has an ECDSA key.
func LoadCA(pair Pair) (*CA, error) {
	loaded, err := tls.X509KeyPair(pair.Cert, pair.Key)
	if err != nil {
		return nil, err
	}
	key, isECDSA := loaded.PrivateKey.(*ecdsa.PrivateKey)
	if !isECDSA || !loaded.Leaf.IsCA {
		return nil, errors.New("the pair is not that of an authority with an ECDSA key")
	}
	return &CA{Pair: pair, cert: loaded.Leaf, key: key}, nil
}

// Expires is when the authority runs out.
func (ca *CA) Expires() time.Time { return ca.cert.NotAfter }

// Issue makes a pair for a client, which is also good for a server if the subject has hosts.
func (ca *CA) Issue(s Subject) Pair { return ca.sign(template(s), newKey()) }

// Pool trusts this authority alone.
func (ca *CA) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(ca.cert)
	return pool
}

// Server is the TLS configuration of a server that has these names.
func (ca *CA) Server(hosts ...string) *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{ca.Issue(Subject{Name: hosts[0], Hosts: hosts}).TLS()}}
}

// TLS is the pair as crypto/tls wants it.
func (p Pair) TLS() tls.Certificate { return must(tls.X509KeyPair(p.Cert, p.Key)) }

// Write stores the pair as base.crt and base.key.
func (p Pair) Write(base string) error {
	return errors.Join(
		os.MkdirAll(filepath.Dir(base), 0o700),
		os.WriteFile(base+".crt", p.Cert, 0o600),
		os.WriteFile(base+".key", p.Key, 0o600))
}

// Trust is a client's TLS configuration. With no file it trusts the system's authorities.
func Trust(caFile string) (*tls.Config, error) {
	if caFile == "" {
		return &tls.Config{}, nil
	}
	pool, err := certutil.NewPool(caFile)
	if err != nil {
		return nil, fmt.Errorf("read the certificate authority: %w", err)
	}
	return &tls.Config{RootCAs: pool}, nil
}

func template(s Subject) *x509.Certificate {
	cert := &x509.Certificate{
		Subject:               pkix.Name{CommonName: s.Name, Organization: s.Groups},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              cmp.Or(s.Expires, time.Now().AddDate(1, 0, 0)),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		BasicConstraintsValid: true,
	}
	if cert.NotAfter.Before(time.Now()) {
		// A certificate that has expired was valid once.
		cert.NotBefore = cert.NotAfter.AddDate(-1, 0, 0)
	}
	if len(s.Hosts) > 0 {
		cert.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	}
	for _, host := range s.Hosts {
		if ip := net.ParseIP(host); ip != nil {
			cert.IPAddresses = append(cert.IPAddresses, ip)
		} else {
			cert.DNSNames = append(cert.DNSNames, host)
		}
	}
	return cert
}

// sign sets both key identifiers, by which OpenSSL builds a chain. Go leaves them out of a leaf that has its authority's name.
func (ca *CA) sign(cert *x509.Certificate, key *ecdsa.PrivateKey) Pair {
	// RFC 7093, section 2, method 1.
	digest := sha256.Sum256(must(key.PublicKey.Bytes()))
	cert.SubjectKeyId = digest[:20]
	cert.AuthorityKeyId = ca.cert.SubjectKeyId
	der := must(x509.CreateCertificate(rand.Reader, cert, ca.cert, &key.PublicKey, ca.key))
	return Pair{
		Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		Key:  pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(key))}),
	}
}

func newKey() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

// must is for calls on values made in this package, which fail only on a bug.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
