package scenariofile

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/kit"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/supervisor"
	"github.com/relapse-harness/relapse/internal/protocol/supervisor/api"
	"github.com/relapse-harness/relapse/pipeline/format"
)

func (c *compiler) shell(s Step) action {
	c.refuse(s.Place, checkShell(s.Run))
	switch {
	case s.On == "":
		return func(ctx context.Context, p *harness.Platform) (string, error) {
			return p.Shell(ctx, c.dir(), "set -e\n"+s.Run)
		}
	case s.On == "vcenter" || s.On == "supervisor":
		c.uses(s.Place, "vcenter")
	case s.On == "director" || slices.Contains(masters, s.On) || strings.HasPrefix(s.On, "worker/"):
		c.uses(s.Place, "bosh")
	case !c.Needs.NSX: // Whose ESXi hosts have the site's own names.
		c.refuse(s.Place, oneOf("host", s.On, append([]string{"vcenter", "supervisor", "director", "worker/0"}, masters...)...))
	}
	return func(ctx context.Context, p *harness.Platform) (string, error) { return p.RunOn(ctx, s.On, s.Run) }
}

func (c *compiler) healthy(at strictyaml.Place, system string) action {
	if c.refuse(at, oneOf("system", system, "etcd", "bosh")); system == "etcd" {
		return silent(kit.MembersHealthy)
	}
	c.uses(at, "bosh")
	return silent(kit.JobsRun().Run)
}

func etcdBelow(limit Size) action {
	return silent(func(ctx context.Context, p *harness.Platform) error {
		size, err := kit.DatabaseSize(ctx, p)
		if err == nil && size >= int64(limit) {
			return kit.Damage(fmt.Sprintf("a member's database has %d MiB", size>>20))
		}
		return err
	})
}

// maxFill keeps a run from writing gigabytes, three times over.
const maxFill = 256 << 20

func (c *compiler) fillEtcd(at strictyaml.Place, key string) action {
	c.require(at, c.Needs.EtcdQuota > 0 && c.Needs.EtcdQuota <= maxFill, "fillEtcd needs an etcdQuota of at most 256Mi under needs")
	return silent(kit.FillHistory(key))
}

var masters = []string{"master/0", "master/1", "master/2"}

// onMember has the member's host as its output.
func (c *compiler) onMember(at strictyaml.Place, host string, act func(context.Context, harness.Etcd, int) error) action {
	c.refuse(at, oneOf("member", host, masters...))
	return func(ctx context.Context, p *harness.Platform) (string, error) {
		return host, act(ctx, p.Etcd, slices.Index(masters, host))
	}
}

func (c *compiler) expireCertificate(at strictyaml.Place, host string) action {
	return c.onMember(at, host, func(ctx context.Context, etcd harness.Etcd, member int) error {
		return etcd.ExpireCertificate(ctx, member)
	})
}

// MemberConfig installs a new configuration directory under a running etcd member. The output is the member.
type MemberConfig struct {
	// Member is master/N.
	Member string `json:"member"`
	// BadKeypair makes the new key not match its certificate.
	BadKeypair bool `json:"badKeypair,omitempty"`
}

func (c *compiler) replaceConfig(at strictyaml.Place, config MemberConfig) action {
	return c.onMember(at, config.Member, func(ctx context.Context, etcd harness.Etcd, member int) error {
		return etcd.ReplaceConfig(ctx, member, config.BadKeypair)
	})
}

// Supervisor installs Cluster API, the VM operator, the CSI driver and the tenants.
type Supervisor struct {
	// CSI is v3.4.0, which keeps a dead session; v3.5.0, which floods vCenter; or by default v3.6.0.
	CSI string `json:"csi,omitempty"`
	// CSIReplicas is 1 by default.
	CSIReplicas int      `json:"csiReplicas,omitempty"`
	Tenants     []Tenant `json:"tenants,omitempty"`
}

// Tenant is a namespace with one guest cluster.
type Tenant struct {
	// Cluster is NAMESPACE/CLUSTER.
	Cluster Key `json:"cluster"`
	// Nodes is 1 by default.
	Nodes   int `json:"nodes,omitempty"`
	Volumes int `json:"volumes,omitempty"`
}

func (c *compiler) tenant(at strictyaml.Place, cluster Key) kit.Tenant {
	c.uses(at, "vcenter")
	c.require(at, cluster != "", "a tenant needs its cluster, as NAMESPACE/CLUSTER")
	return kit.Tenant{Namespace: cluster.object().Namespace, Cluster: cluster.object().Name}
}

func (c *compiler) supervisor(at strictyaml.Place, s Supervisor) action {
	const most = 1000
	c.uses(at, "vcenter")
	install := supervisor.Install{CSIVersion: cmp.Or(s.CSI, fixture.FixedCSI), CAPIVersion: fixture.CurrentCAPI, CSIReplicas: int32(cmp.Or(s.CSIReplicas, 1))}
	c.refuse(at, oneOf("version of the CSI driver", install.CSIVersion, fixture.CSIVersions...))
	counts := []int{s.CSIReplicas}
	var tenants []kit.Tenant
	for _, t := range s.Tenants {
		tenant := c.tenant(at, t.Cluster)
		tenant.Nodes, tenant.Volumes = cmp.Or(t.Nodes, 1), t.Volumes
		tenants, counts = append(tenants, tenant), append(counts, t.Nodes, t.Volumes)
	}
	c.require(at, slices.Min(counts) >= 0 && slices.Max(counts) <= most, fmt.Sprintf("replicas, nodes and volumes must be from 0 to %d", most))
	return silent(kit.Supervisor(install, tenants...))
}

// Claim is a new volume of a tenant.
type Claim struct {
	// Cluster is NAMESPACE/CLUSTER.
	Cluster Key  `json:"cluster"`
	Name    Name `json:"name"`
}

func (c *compiler) claim(at strictyaml.Place, claim Claim) action {
	c.require(at, claim.Name != "", "a claim needs a name")
	return silent(c.tenant(at, claim.Cluster).Claim(string(claim.Name), true))
}

func (c *compiler) isolateVM(t kit.Tenant) action {
	return func(ctx context.Context, p *harness.Platform) (string, error) {
		var vms api.VirtualMachineList
		err := p.Kube.List(ctx, &vms, client.InNamespace(t.Namespace), client.MatchingLabels{clusterv1.ClusterNameLabel: t.Cluster})
		if err != nil || len(vms.Items) == 0 {
			return "", cmp.Or(err, fmt.Errorf("cluster %s has no VM", t.Cluster))
		}
		victim := vms.Items[c.site.Pick("victim", len(vms.Items))].Name
		return victim, p.VCenter.Isolate(ctx, victim)
	}
}

func (c *compiler) taskBurst(at strictyaml.Place, d time.Duration) action {
	c.uses(at, "vcenter")
	return silent(func(ctx context.Context, p *harness.Platform) error { return p.VCenter.Burst(ctx, d) })
}

func (c *compiler) rotatePassword(at strictyaml.Place, account string) action {
	c.uses(at, "vcenter")
	c.refuse(at, oneOf("account", account, fixture.StorageAccount, fixture.VMOperatorAccount, fixture.Administrator))
	return silent(func(ctx context.Context, p *harness.Platform) error { return p.VCenter.RotatePassword(ctx, account) })
}

// OverlayFault is one of the causes of kube-dns-overlay. The output is its subject.
type OverlayFault struct {
	Cause format.Cause `json:"cause"`
	// Worker is where it strikes, if it is local.
	Worker int `json:"worker,omitempty"`
}

func (c *compiler) breakOverlay(at strictyaml.Place, fault OverlayFault) action {
	c.uses(at, "nsx")
	c.refuse(at, fault.Cause.Check())
	c.require(at, fault.Worker >= 0 && fault.Worker < c.Needs.Workers, "there is no such worker")
	return func(ctx context.Context, p *harness.Platform) (string, error) {
		return p.BreakOverlay(ctx, fault.Cause, fault.Worker)
	}
}
