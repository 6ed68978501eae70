package platform

import (
	"context"
	"fmt"
	"time"

	"github.com/relapse-harness/relapse/internal/client/etcdclient"
	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/systems/bosh"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

// It comes after vCenter only so that the hosts are always listed in one order.
var _ = addSystem(system{
	name:   "bosh",
	after:  []string{"etcd", "kubernetes", "vcenter"},
	wanted: func(spec wire.Spec) bool { return spec.BOSH },
	start:  startBOSH,
})

func startBOSH(ctx context.Context, p *platform) error {
	client, err := kube.Client(p.admin)
	if err != nil {
		return fmt.Errorf("make a Kubernetes client: %w", err)
	}
	etcdTLS, err := etcdclient.TLS(*p.access.Harness.Etcd)
	if err != nil {
		return fmt.Errorf("load the post-start script's certificate: %w", err)
	}
	operator := p.access.Operator.Etcd
	addon := fixture.DNSAddon{Node: p.access.ControlPlane, Deadline: p.addonDeadline()}
	if p.NSX {
		addon.Node = p.access.Workers[p.AddonWorker]
	}
	p.bosh = bosh.New(ctx, bosh.Config{
		Site: p.Site, Fleet: p.fleet, Kube: client, Addon: addon, Log: p.log("bosh"),
		Etcd:    p.etcd,
		EtcdLog: func(member int) hosts.File { return p.logFile(etcdLogName(member)) },
		EtcdHealth: func(ctx context.Context, member int) error {
			byName := etcdTLS.Clone()
			byName.ServerName = p.etcd.Members[member].Hostname
			return etcdclient.Health(ctx, byName, operator.Endpoints[member])
		},
		ControllerLog: hosts.File{Read: p.cluster.ControllerLog},
		Workers:       p.Workers, Kubelet: p.setKubelet, PowerOn: p.powerOn,
		WorkerAddress: func(worker int) string { return p.cluster.NodeAddress(1 + worker) },
		KubeletLog: func(worker int) hosts.File {
			return hosts.File{Read: func() ([]byte, error) { return p.cluster.KubeletLog(worker) }}
		},
	})
	p.publish(func(a *wire.Access) { a.Operator.BOSH = &format.BOSH{Deployment: p.bosh.Name} })
	p.shortened("etcd post-start script's wait", bosh.PostStartLimit.String(), "2m0s")
	return nil
}

// powerOn has nothing to do for a real node, which no fault switches off.
func (p *platform) powerOn(worker int) error {
	if p.simulated == nil {
		return nil
	}
	name := p.access.Workers[worker]
	if off, _ := p.simulated.Outage(name); !off {
		return nil
	}
	return p.simulated.StartNode(name)
}

func (p *platform) addonDeadline() time.Duration {
	return 3 * time.Second * time.Duration(p.cluster.Pace())
}
