package node

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"sync/atomic"

	"github.com/go-logr/logr"
	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/certificate"
)

// Subject is the identity of the node's kubelet.
func (n *Node) Subject() pkix.Name {
	return pkix.Name{CommonName: "system:node:" + n.name, Organization: []string{"system:nodes"}}
}

// servingBootstrap is the part of a kubelet with serverTLSBootstrap that outlasts a restart. It is the manager's store.
type servingBootstrap struct {
	client  kubernetes.Interface
	issued  atomic.Pointer[tls.Certificate]
	manager certificate.Manager
}

func (b *servingBootstrap) Current() (*tls.Certificate, error) {
	issued := b.issued.Load()
	if issued == nil {
		return nil, new(certificate.NoCertKeyError("no serving certificate available for the kubelet"))
	}
	return issued, nil
}

func (b *servingBootstrap) Update(cert, key []byte) (*tls.Certificate, error) {
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, err
	}
	b.issued.Store(&pair)
	return &pair, nil
}

// BootstrapServing restarts the kubelet's server with no certificate, and has the kubelet's real certificate manager ask for one.
// Every handshake fails until that request has been approved and signed. The client must have the node's own identity.
func (n *Node) BootstrapServing(client kubernetes.Interface) error {
	if err := n.dropCertificate(client); err != nil {
		return err
	}
	// BOSH's VMs do not have the file.
	if config, err := n.host.Load().ReadFile(ConfigFile); err == nil {
		if err := n.host.Load().WriteFile(ConfigFile, append(config, bootstrapSetting+": true\n"...)); err != nil {
			return fmt.Errorf("write the kubelet's configuration: %w", err)
		}
	}
	return n.setBootstrap(n.kubeletRunning())
}

const bootstrapSetting = "serverTLSBootstrap"

func (n *Node) bootstrapState() *servingBootstrap {
	n.serverMu.Lock()
	defer n.serverMu.Unlock()
	return n.bootstrap
}

// Serves reports whether a client such as metrics-server can call the kubelet.
func (n *Node) Serves() bool {
	b := n.bootstrapState()
	return n.Connected() && (b == nil || b.issued.Load() != nil)
}

func (n *Node) dropCertificate(client kubernetes.Interface) error {
	n.serverMu.Lock()
	defer n.serverMu.Unlock()
	if n.bootstrap != nil {
		return errors.New("the kubelet already asks the cluster for its serving certificate")
	}
	b := &servingBootstrap{client: client}
	n.bootstrap = b
	return n.serve(&tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return b.Current() }})
}

// setBootstrap starts or stops the certificate manager with the kubelet. A new manager has a new key, so it ignores older requests.
func (n *Node) setBootstrap(running bool) error {
	n.serverMu.Lock()
	defer n.serverMu.Unlock()
	b := n.bootstrap
	if b == nil || running == (b.manager != nil) {
		return nil
	}
	if !running {
		b.manager.Stop()
		b.manager = nil
		return nil
	}
	template := &x509.CertificateRequest{Subject: n.Subject(), DNSNames: []string{n.name}, IPAddresses: []net.IP{IP(n.index).AsSlice()}}
	manager, err := certificate.NewManager(&certificate.Config{
		Ctx:              new(logr.NewContextWithSlogLogger(n.ctx, n.log)),
		ClientsetFn:      func(*tls.Certificate) (kubernetes.Interface, error) { return b.client, nil },
		Template:         template,
		SignerName:       certificatesv1.KubeletServingSignerName,
		Usages:           []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageServerAuth},
		CertificateStore: b,
	})
	if err != nil {
		return fmt.Errorf("start the kubelet's certificate manager: %w", err)
	}
	manager.Start()
	b.manager = manager
	return nil
}
