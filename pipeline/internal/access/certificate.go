package access

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"

	"k8s.io/client-go/util/cert"

	"github.com/relapse-harness/relapse/internal/client/etcdclient"
)

// ClientCertificate is the kubeconfig's own certificate. It is nil if the kubeconfig has none, as with a token or an exec plugin.
func (s *Systems) ClientCertificate() (*x509.Certificate, error) {
	switch {
	case s.config == nil:
		return nil, ErrNotConfigured
	case len(s.config.CertData) > 0:
		return first(cert.ParseCertsPEM(s.config.CertData))
	}
	return readCertificate(s.config.CertFile)
}

// EtcdClientCertificate is the certificate with which the target reaches etcd. It is nil if the target has none.
func (s *Systems) EtcdClientCertificate() (*x509.Certificate, error) {
	if s.Etcd == nil {
		return nil, ErrNotConfigured
	}
	return readCertificate(s.Etcd.CertFile)
}

func readCertificate(path string) (*x509.Certificate, error) {
	if path == "" {
		return nil, nil
	}
	return first(cert.CertsFromFile(path))
}

func first(chain []*x509.Certificate, err error) (*x509.Certificate, error) {
	if err != nil {
		return nil, fmt.Errorf("reading a client certificate: %w", err)
	}
	return chain[0], nil
}

// EtcdTLS is the target's way to connect to etcd's members.
func (s *Systems) EtcdTLS() (*tls.Config, error) {
	if s.Etcd == nil {
		return nil, errors.New("the target has no etcd")
	}
	config, err := etcdclient.TLS(*s.Etcd)
	if err != nil {
		return nil, fmt.Errorf("loading etcd's certificates: %w", err)
	}
	return config, nil
}
