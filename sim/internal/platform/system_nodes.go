package platform

import (
	"context"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/backend"
	"github.com/relapse-harness/relapse/sim/internal/cluster/node"
	"github.com/relapse-harness/relapse/sim/internal/systems/etcd"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
	"github.com/relapse-harness/relapse/sim/internal/systems/nodetools"
)

// Each node has a host. With BOSH that is one of the deployment's VMs, and master/0 is the control-plane node.
var _ = addSystem(system{name: "nodes", after: []string{"kubernetes", "vcenter", "bosh"}, start: startNodeHosts})

// controlPlaneHosts are the hosts that have the control plane's files and processes.
func (p *platform) controlPlaneHosts() []*hosts.Host {
	if p.bosh == nil {
		host, _ := p.fleet.Find(p.access.ControlPlane)
		return []*hosts.Host{host}
	}
	var all []*hosts.Host
	for _, master := range p.bosh.Masters {
		all = append(all, master.Host)
	}
	return all
}

func startNodeHosts(_ context.Context, p *platform) error {
	if p.hasRealHosts() {
		return connectRealHosts(p)
	}
	identity, err := p.hostKube()
	if err != nil {
		return err
	}
	simulated := p.simulated
	for i, name := range append([]string{p.access.ControlPlane}, p.access.Workers...) {
		host := p.nodeHost(i-1, name, p.cluster.NodeAddress(i))
		host.Kube = identity
		if simulated == nil {
			host.Command("crictl", func(_ context.Context, c *hosts.Call) error { return c.NotModelled("crictl for a real node") })
			continue
		}
		simulated.Disks().SetHost(name, host.Disk)
		var containers backend.Machines = simulated
		if name == p.access.ControlPlane {
			containers = nodetools.NewStaticPods(simulated, name, controlPlaneComponents)
		}
		host.Command("crictl", nodetools.Crictl(containers, name))
		host.Command("iptables", nodetools.IPTables(simulated, name))
		host.Dial = simulated.Dialer(name)
		host.Down = func() bool {
			off, isolated := simulated.Outage(name)
			return off || isolated
		}
	}
	for i, host := range p.controlPlaneHosts() {
		host.Kube = identity
		p.equipControlPlane(host, p.etcd.Members[i])
	}
	return nil
}

// nodeHost finds or makes the host of a worker, or that of the control plane if worker is negative.
func (p *platform) nodeHost(worker int, name, address string) *hosts.Host {
	if p.bosh != nil {
		host := p.bosh.Masters[0].Host
		if worker >= 0 {
			host = p.bosh.WorkerVMs[worker].Host
		}
		host.Aliases = append(host.Aliases, name, address)
		return host
	}
	// The role master promises BOSH's jobs and an etcd member, so the control-plane node does not have it.
	host := p.fleet.Add(name, format.RoleWorker, address)
	kubelet := host.Service("kubelet")
	host.Service("containerd")
	if worker >= 0 && p.simulated != nil {
		_ = host.Files.WriteFile(node.ConfigFile, []byte(node.DefaultConfig)) // The host is new.
		kubelet.Files = []string{node.ConfigFile}
	}
	if worker >= 0 {
		kubelet.Log = func() ([]byte, error) { return p.cluster.KubeletLog(worker) }
		kubelet.Start = func(ctx context.Context) error { return p.setKubelet(ctx, worker, true) }
		kubelet.Stop = func(ctx context.Context) error { return p.setKubelet(ctx, worker, false) }
	}
	return host
}

// setKubelet starts or stops a worker's kubelet. The simulated nodes share one cache, which only a restore of etcd makes wrong.
func (p *platform) setKubelet(ctx context.Context, worker int, running bool) error {
	if running && p.simulated != nil && p.etcd.Restores() > 0 {
		p.simulated.Relist()
	}
	return p.cluster.SetKubelet(ctx, worker, running)
}

func (p *platform) equipControlPlane(host *hosts.Host, member *etcd.Member) {
	// kubeadm's API server listens on the first port, and BOSH's on the second.
	host.Serves(6443, hostOf(p.cluster.Server()))
	host.Serves(8443, hostOf(p.cluster.Server()))
	host.Serves(etcd.ClientPort, member.ClientAddress())
	host.Mount("/etc/kubernetes/admin.conf", hosts.Text("# kubectl on this host has the remediation's own identity.\n"))
	directory, kubeadm := "/usr/local/bin/", nodetools.Kubeadm{}
	if p.simulated != nil {
		kubeadm.ControlPlane = p.simulated
	}
	if p.bosh != nil {
		directory, kubeadm.Member = "/var/vcap/jobs/etcd/bin/", member
		host.MemberOf = member.Owns
	}
	host.Command("kubeadm", kubeadm.Run)
	host.Command(directory+"etcdutl", func(ctx context.Context, c *hosts.Call) error { return member.Etcdutl(ctx, c.Call) })
	host.Command(directory+"etcdctl", func(ctx context.Context, c *hosts.Call) error {
		if c.ByOperator() {
			return member.Etcdctl(ctx, c.Call, p.hostEtcd, false)
		}
		return member.Etcdctl(ctx, c.Call, *p.access.Harness.Etcd, true)
	})
}
