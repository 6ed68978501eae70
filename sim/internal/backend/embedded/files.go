package embedded

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/sim/internal/backend"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
	"github.com/relapse-harness/relapse/sim/internal/cluster/node"
)

// The folders on a control-plane host, as kubeadm has them: https://kubernetes.io/docs/setup/best-practices/certificates/
const (
	configDir = "/etc/kubernetes/"
	pkiDir    = configDir + "pki/"
)

// egressConfig leaves the API server no way of its own but to etcd. A webhook's URL counts as the control plane's traffic.
const egressConfig = `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- name: cluster
  connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: ` + self.EgressSocket + `}}}
- name: controlplane
  connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: ` + self.EgressSocket + `}}}
`

// private is a path relative to the children's working directory. The files of the control-plane hosts are there too.
func private(name string) string { return filepath.Join("private", name) }

// identity is a certificate that can be renewed.
type identity struct {
	name    string
	subject pki.Subject
	// component is set if the certificate is in that component's kubeconfig, and not in a pair of files.
	component  string
	frontProxy bool
}

var identities = []identity{
	{name: "apiserver", subject: pki.Subject{Name: "kube-apiserver", Hosts: []string{
		"127.0.0.1", "localhost", network.APIServerIP, node.IP(0).String(),
		"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local",
	}}},
	{name: "apiserver-kubelet-client", subject: pki.Subject{Name: "kube-apiserver-kubelet-client"}},
	{name: "controller-manager.conf", subject: pki.Subject{Name: "system:kube-controller-manager"}, component: self.ControllerManager},
	{name: "front-proxy-client", subject: pki.Subject{Name: "front-proxy-client"}, frontProxy: true},
	{name: "scheduler.conf", subject: pki.Subject{Name: "system:kube-scheduler"}, component: self.Scheduler},
}

func (p *plane) writeFiles() error {
	p.frontProxyCA = pki.NewCA("front-proxy-ca")
	accounts := p.config.CA.Issue(pki.Subject{Name: "service-accounts"})
	public, err := x509.MarshalPKIXPublicKey(accounts.TLS().Leaf.PublicKey)
	if err != nil {
		return fmt.Errorf("encode the service accounts' public key: %w", err)
	}
	metrics := p.config.CA.Issue(pki.Subject{Name: "metrics", Hosts: []string{"127.0.0.1"}})
	files := map[string][]byte{
		private("metrics.crt"):                 metrics.Cert,
		private("metrics.key"):                 metrics.Key,
		private(pkiDir + "ca.crt"):             p.config.CA.Cert,
		private(pkiDir + "front-proxy-ca.crt"): p.frontProxyCA.Cert,
		private(pkiDir + "sa.key"):             accounts.Key,
		private(pkiDir + "sa.pub"):             pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public}),
		private("signer.crt"):                  p.config.CA.Cert,
		private("signer.key"):                  p.config.CA.Key,
		private("egress.yaml"):                 []byte(egressConfig),
		private("audit.yaml"):                  []byte(record.AuditPolicy),
	}
	for _, component := range components {
		files[private(manifestPath(component))] = p.manifest(component)
	}
	for name, data := range files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, data, 0o600)); err != nil {
			return fmt.Errorf("write the components' files: %w", err)
		}
	}
	for _, id := range identities {
		if err := p.RenewCertificate(id.name, time.Time{}); err != nil {
			return fmt.Errorf("issue the certificate %s: %w", id.name, err)
		}
	}
	return nil
}

// RenewCertificate writes a new pair. The API server notices its own serving pair at once; the others need a restart.
func (p *plane) RenewCertificate(name string, expires time.Time) error {
	i := slices.IndexFunc(identities, func(id identity) bool { return id.name == name })
	if i < 0 {
		return fmt.Errorf("the control plane has no certificate %q", name)
	}
	id, ca := identities[i], p.config.CA
	if id.frontProxy {
		ca = p.frontProxyCA
	}
	id.subject.Expires = expires
	pair := ca.Issue(id.subject)
	if id.component == "" {
		return pair.Write(private(pkiDir + name))
	}
	return clientcmd.WriteToFile(kubeconfig("https://"+network.APIServerEndpoint.String(), ca.Cert, pair), private(configDir+name))
}

// Certificates reads the expiry of each certificate from its file.
func (p *plane) Certificates() []backend.Certificate {
	var rows []backend.Certificate
	for _, id := range identities {
		row := backend.Certificate{Name: id.name, Authority: "ca"}
		if id.frontProxy {
			row.Authority = "front-proxy-ca"
		}
		// A file that cannot be read leaves the row without a date.
		data, _ := os.ReadFile(private(pkiDir + id.name + ".crt"))
		if id.component != "" {
			_, pair, _ := readKubeconfig(configDir + id.name)
			data = pair.Cert
		}
		certs, err := certutil.ParseCertsPEM(data)
		if err == nil {
			row.Expires = certs[0].NotAfter
		}
		rows = append(rows, row)
	}
	return rows
}

func kubeconfig(server string, ca []byte, pair pki.Pair) clientcmdapi.Config {
	const name = "kubernetes"
	return clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server, CertificateAuthorityData: ca}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {ClientCertificateData: pair.Cert, ClientKeyData: pair.Key}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}
}

func readKubeconfig(name string) (*clientcmdapi.Cluster, pki.Pair, error) {
	config, err := clientcmd.LoadFromFile(private(name))
	if err != nil {
		return nil, pki.Pair{}, fmt.Errorf("error loading config file %q: %w", name, err)
	}
	current := config.Contexts[config.CurrentContext]
	if current == nil || config.Clusters[current.Cluster] == nil || config.AuthInfos[current.AuthInfo] == nil {
		return nil, pki.Pair{}, fmt.Errorf("invalid configuration: %s has no usable current context", name)
	}
	user := config.AuthInfos[current.AuthInfo]
	return config.Clusters[current.Cluster], pki.Pair{Cert: user.ClientCertificateData, Key: user.ClientKeyData}, nil
}

// deriveKubeconfig takes only the certificates from the host's kubeconfig, which could also name a real address or program.
func (p *plane) deriveKubeconfig(component string) error {
	i := slices.IndexFunc(identities, func(id identity) bool { return id.component == component })
	name := configDir + identities[i].name
	cluster, pair, err := readKubeconfig(name)
	if err != nil {
		return err
	}
	if cluster.Server != "https://"+network.APIServerEndpoint.String() {
		p.config.Record.NotModelled("another server in " + name + " is not modelled, and was ignored")
	}
	return clientcmd.WriteToFile(kubeconfig(p.config.Server(), cluster.CertificateAuthorityData, pair), private(component+".conf"))
}

// ControlPlaneFiles leaves out the authorities' keys, with which anyone could sign in as the harness.
func (p *plane) ControlPlaneFiles() []backend.File {
	names := []string{pkiDir + "ca.crt", pkiDir + "front-proxy-ca.crt", pkiDir + "sa.key", pkiDir + "sa.pub"}
	for _, id := range identities {
		if id.component == "" {
			names = append(names, pkiDir+id.name+".crt", pkiDir+id.name+".key")
		} else {
			names = append(names, configDir+id.name)
		}
	}
	var files []backend.File
	for _, name := range names {
		files = append(files, plainFile(name))
	}
	for _, component := range components {
		files = append(files, p.manifestFile(component))
	}
	return files
}

func plainFile(name string) backend.File {
	return backend.File{
		Path:   name,
		Read:   func() ([]byte, error) { return os.ReadFile(private(name)) },
		Write:  func(data []byte) error { return os.WriteFile(private(name), data, 0o600) },
		Remove: func() error { return os.Remove(private(name)) },
	}
}

func (p *plane) manifestFile(component string) backend.File {
	plain := plainFile(manifestPath(component))
	file := plain
	file.Write = func(data []byte) error {
		old, err := plain.Read()
		if err == nil && bytes.Equal(old, data) {
			return nil
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.halt(component)
		defer p.launch(component)
		return plain.Write(data)
	}
	file.Remove = func() error {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.halt(component)
		return plain.Remove()
	}
	return file
}
