package embedded

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/self"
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

// private is a path relative to the children's working directory.
func private(name string) string { return filepath.Join("private", name) }

// writeFiles writes what ties the components to this run. No host has those files.
func (p *plane) writeFiles() error {
	metrics := p.config.CA.Issue(pki.Subject{Name: "metrics", Hosts: []string{"127.0.0.1"}})
	for name, data := range map[string][]byte{
		"metrics.crt": metrics.Cert, "metrics.key": metrics.Key, "signer.crt": p.config.CA.Cert, "signer.key": p.config.CA.Key,
		"egress.yaml": []byte(egressConfig), "audit.yaml": []byte(record.AuditPolicy),
	} {
		if err := os.WriteFile(private(name), data, 0o600); err != nil {
			return fmt.Errorf("write the components' files: %w", err)
		}
	}
	return nil
}
