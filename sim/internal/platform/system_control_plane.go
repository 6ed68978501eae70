package platform

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/cluster/native"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
	"github.com/relapse-harness/relapse/sim/internal/systems/kubeadm"
)

// The embedded control plane's files and processes belong to its hosts: as static pods under kubeadm, and as monit's jobs under BOSH.
var _ = addSystem(system{
	name:        "control-plane",
	after:       []string{"nodes"},
	wanted:      func(spec wire.Spec) bool { return spec.Engine == "" },
	credentials: issueControlPlaneCredentials,
	start: func(ctx context.Context, p *platform) error {
		for _, host := range p.controlPlaneHosts {
			host.Files.Watch(func(name string) { p.simulated.FileChanged(host.Name, name) })
		}
		if p.BOSH {
			return p.startJobs()
		}
		return p.startStaticPods(ctx)
	},
})

// apiServerPort is the one on a host of the control plane.
func (p *platform) apiServerPort() int {
	if p.BOSH {
		return 8443
	}
	return 6443
}

// issueControlPlaneCredentials lays them out as kubeadm does. Under BOSH they are on no host, and the jobs are rendered from them.
func issueControlPlaneCredentials(p *platform) error {
	p.credentials = &kubeadm.Cluster{
		CA: p.ca, EtcdCA: p.etcdCA, FrontProxyCA: pki.NewCA("front-proxy-ca"), Admin: p.operator(),
		APIServer: []string{
			"127.0.0.1", "localhost", network.APIServerIP, network.APIServerEndpoint.Addr().String(),
			"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local",
		},
	}
	for _, member := range p.etcd.Members {
		p.credentials.APIServer = append(p.credentials.APIServer, member.Hostname, member.IP)
		if !p.BOSH {
			server := fmt.Sprintf("https://%s:%d", member.IP, p.apiServerPort())
			p.credentials.Nodes = append(p.credentials.Nodes, kubeadm.Node{Files: member.Files, Server: server, Member: member.Subject()})
		}
	}
	if p.BOSH {
		p.credentials.Nodes = []kubeadm.Node{{Files: shell.NewMemory(), Server: fmt.Sprint("https://127.0.0.1:", p.apiServerPort())}}
	}
	first := p.credentials.Nodes[0]
	p.simulated.First = native.Replica{
		Process: native.Process{HostPath: wholeHost}, IP: p.etcd.Members[0].IP, Server: first.Server, Files: first.Files,
	}
	return p.credentials.Install()
}

// wholeHost is the view of a process that is in no container.
func wholeHost(name string) (string, bool) { return name, true }

// component is one of the control plane's, as a service of the host with this index.
func (p *platform) component(index int, name string) *hosts.Service {
	host := p.controlPlaneHosts[index]
	service := host.Service(name)
	service.NoUnit = true
	service.Alive = func() bool { return p.simulated.Runs(name, host.Name) }
	return service
}

// startReplica starts a component on the host with this index.
func (p *platform) startReplica(index int, name string, process native.Process) (wait func(context.Context) error) {
	host, nodes := p.controlPlaneHosts[index], p.credentials.Nodes
	host.Service(name).Respawned()
	ended := p.simulated.StartReplica(native.Replica{
		Process: process, Component: name, Host: host.Name, IP: host.IP, Server: nodes[index%len(nodes)].Server, Files: host.Files,
	})
	if name != self.KubeAPIServer {
		return ended
	}
	host.Serves(p.apiServerPort(), hostOf(p.cluster.Server()))
	return func(ctx context.Context) error {
		defer host.Serves(p.apiServerPort(), "")
		return ended(ctx)
	}
}

// renewCertificate gives every host of the control plane a new certificate, by kubeadm's name for it, and restarts nothing.
func (p *platform) renewCertificate(name string, expires time.Time) error {
	if p.BOSH && (strings.HasPrefix(name, "etcd-") || strings.HasSuffix(name, "admin.conf")) {
		return fmt.Errorf("no job of BOSH has the certificate %s", name)
	}
	err := p.credentials.Renew(name, expires, func(node int, files kubeadm.Files) error {
		return files.Write(p.credentials.Nodes[node].Files)
	})
	if err != nil || !p.BOSH {
		return err
	}
	for master := range p.bosh.Masters {
		if err := p.renderJobs(master, false); err != nil {
			return err
		}
	}
	return nil
}
