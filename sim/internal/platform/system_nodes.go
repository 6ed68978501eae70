package platform

import (
	"context"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/cluster/node"
	"github.com/relapse-harness/relapse/sim/internal/systems/etcd"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
	"github.com/relapse-harness/relapse/sim/internal/systems/nodetools"
)

// Each node has a host. With BOSH that is one of the deployment's VMs, and master/0 is the control-plane node.
var _ = addSystem(system{name: "nodes", after: []string{"etcd", "kubernetes", "vcenter", "bosh"}, start: startNodeHosts})

func startNodeHosts(_ context.Context, p *platform) error {
	if p.hasRealHosts() {
		return connectRealHosts(p)
	}
	identity, err := p.hostKube()
	if err != nil {
		return err
	}
	nodes := p.nodeHosts()
	for name, host := range nodes {
		host.Kube = identity
		if p.simulated == nil {
			host.Command("crictl", func(_ context.Context, c *hosts.Call) error { return c.NotModelled("crictl for a real node") })
		} else {
			p.connectNode(name, host)
		}
	}
	for i, host := range p.controlPlaneHosts {
		host.Kube = identity
		p.equipControlPlane(host, p.etcd.Members[i])
	}
	return nil
}

// nodeHosts finds or makes the host of each node, by the node's name.
func (p *platform) nodeHosts() map[string]*hosts.Host {
	nodes := map[string]*hosts.Host{}
	if p.bosh == nil {
		for _, host := range p.controlPlaneHosts {
			nodes[host.Name] = host
		}
		for i, name := range p.access.Workers {
			nodes[name] = p.fleet.Add(name, format.RoleWorker, p.cluster.NodeAddress(1+i))
		}
		return nodes
	}
	for _, master := range p.bosh.Masters {
		p.controlPlaneHosts = append(p.controlPlaneHosts, master.Host)
	}
	vms := append(p.bosh.Masters[:1:1], p.bosh.WorkerVMs...)
	for i, name := range append([]string{p.access.ControlPlane}, p.access.Workers...) {
		vms[i].Aliases = append(vms[i].Aliases, name)
		if address := p.cluster.NodeAddress(i); address != vms[i].IP {
			vms[i].Aliases = append(vms[i].Aliases, address)
		}
		nodes[name] = vms[i].Host
	}
	return nodes
}

// connectNode makes a host the machine of a simulated node.
func (p *platform) connectNode(name string, host *hosts.Host) {
	simulated, machine := p.simulated, p.simulated.Node(name)
	simulated.Disks().SetHost(name, host.Disk)
	host.Command("crictl", nodetools.Crictl(machine))
	host.Command("iptables", nodetools.IPTables(simulated, name))
	host.Command("apt-get", nodetools.AptGet)
	host.Dial = simulated.Dialer(name)
	host.Down = func() bool {
		off, isolated := simulated.Outage(name)
		return off || isolated
	}
	if p.BOSH {
		return
	}
	host.Absent = []string{"monit"}
	host.Exact = append(host.Exact, "/etc/kubernetes/manifests/", "/var/lib/etcd", node.LeaseFolder)
	_ = host.Files.WriteFile(node.ConfigFile, []byte(node.DefaultConfig)) // The host is new.
	kubelet := host.Service("kubelet")
	kubelet.Files = []string{node.ConfigFile}
	kubelet.Log = func() ([]byte, error) { return machine.Log(), nil }
	kubelet.Stop = func(context.Context) error { return machine.SetKubelet(false) }
	kubelet.Start = func(context.Context) error {
		p.relistAfterRestore()
		return machine.SetKubelet(true)
	}
	host.Service("containerd")
}

// relistAfterRestore is for a kubelet that starts. The simulated nodes share one cache, which only a restore of etcd makes wrong.
func (p *platform) relistAfterRestore() {
	if p.simulated != nil && p.etcd.Restores() > 0 {
		p.simulated.Relist()
	}
}

// setKubelet starts or stops a worker's kubelet.
func (p *platform) setKubelet(ctx context.Context, worker int, running bool) error {
	if running {
		p.relistAfterRestore()
	}
	return p.cluster.SetKubelet(ctx, worker, running)
}

func (p *platform) equipControlPlane(host *hosts.Host, member *etcd.Member) {
	if p.simulated == nil {
		host.Serves(p.apiServerPort(), hostOf(p.cluster.Server()))
	}
	host.Serves(etcd.ClientPort, member.ClientAddress())
	host.MemberOf = member.Owns
	directory := "/usr/local/bin/"
	if p.BOSH {
		directory = "/var/vcap/jobs/etcd/bin/"
	}
	host.Command(directory+"etcdutl", func(ctx context.Context, c *hosts.Call) error { return member.Etcdutl(ctx, c.Call) })
	host.Command(directory+"etcdctl", func(ctx context.Context, c *hosts.Call) error {
		if c.ByOperator() {
			return member.Etcdctl(ctx, c.Call, p.hostEtcd, false)
		}
		return member.Etcdctl(ctx, c.Call, *p.access.Harness.Etcd, true)
	})
}
