package platform

import (
	"fmt"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/backend/kind"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

// kind is the cluster if the backend is that one, and nil otherwise.
func (p *platform) kind() *kind.Cluster {
	cluster, _ := p.cluster.(*kind.Cluster)
	return cluster
}

// hasRealHosts reports whether a node's SSH leads to the node. BOSH's VMs are simulated on both backends.
func (p *platform) hasRealHosts() bool { return p.kind() != nil && !p.BOSH }

func connectRealHosts(p *platform) error {
	const name = "scenario"
	server := "https://" + p.cluster.NodeAddress(0) + ":6443"
	steps, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server, CertificateAuthorityData: p.ca.Cert}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {ClientCertificateData: p.access.JudgeCert, ClientKeyData: p.access.JudgeKey}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
	if err != nil {
		return fmt.Errorf("write the kubeconfig of the scenario's commands: %w", err)
	}
	for i, name := range append([]string{p.access.ControlPlane}, p.access.Workers...) {
		role := format.RoleWorker
		if i == 0 {
			role = format.RoleMaster
		}
		p.fleet.Add(name, role, p.cluster.NodeAddress(i)).Real = &hosts.Real{Node: p.kind().Node(i), StepKubeconfig: steps}
	}
	return nil
}
