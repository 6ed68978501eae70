package step

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/supervisor"
)

// Supervisor installs Cluster API, the VM operator, the CSI driver and the tenants.
type Supervisor struct {
	// CSI is the driver's version: v3.4.0, which keeps a dead session; v3.5.0, which floods vCenter; or by default v3.6.0.
	CSI string `json:"csi,omitempty"`
	// CSIReplicas is 1 by default.
	CSIReplicas int `json:"csiReplicas,omitempty"`
	// CSIRetry is the longest that the driver waits before it tries a failed operation again. The default is production's 5m.
	CSIRetry strictyaml.Duration `json:"csiRetry,omitempty"`
	// ClusterID is the driver's cluster-id. With one, the driver does a full sync with CNS every 300 ms.
	ClusterID string `json:"clusterID,omitempty"`
	// Library is a content library that every tenant links. Nodes then need its template photon-5-kube-v1.30.1: see upload-template.
	Library Name `json:"library,omitempty"`
	// Tenants each get a namespace with one guest cluster.
	Tenants []Tenant `json:"tenants,omitempty"`
}

// Tenant is a namespace with one guest cluster.
type Tenant struct {
	// Cluster is NAMESPACE/CLUSTER.
	Cluster Key `json:"cluster"`
	// Nodes is 1 by default.
	Nodes int `json:"nodes,omitempty"`
	// Volumes is how many are attached to its nodes.
	Volumes int `json:"volumes,omitempty"`
}

// Claim is a new volume of a tenant.
type Claim struct {
	// Cluster is NAMESPACE/CLUSTER.
	Cluster Key `json:"cluster"`
	// Name is the claim's.
	Name Name `json:"name"`
}

func init() {
	declare(definition[Supervisor]{
		key: "supervisor", group: vsphere, needs: "vcenter",
		doc:     "Installs Cluster API, the VM operator and the CSI driver, and creates the tenants' clusters.",
		example: "supervisor: {tenants: [{cluster: tenant-a/payments, nodes: 2, volumes: 1}]}",
		compile: installSupervisor,
	})
	declare(definition[Claim]{
		key: "claim", group: vsphere, needs: "vcenter",
		doc:     "Gives a tenant's cluster one more volume, which the driver then attaches. It does nothing if the claim exists.",
		example: "claim: {cluster: tenant-a/payments, name: ledger}",
		compile: claimVolume,
	})
	declare(definition[Key]{
		key: "attachVolume", group: vsphere, needs: "vcenter",
		doc:     "Attaches and detaches a volume of a tenant's cluster through the driver, and confirms both in vCenter.",
		example: "attachVolume: tenant-a/payments",
		compile: func(c *Compiler, s Step, cluster Key) Action {
			return withoutOutput(c.tenant(s.Place, cluster).AttachAndDetach)
		},
	})
	declare(definition[Key]{
		key: "moveVolumes", group: vsphere, needs: "vcenter",
		doc: "Has another node of a tenant's cluster ask for the volumes of the first node that has any, " +
			"as when its pods are rescheduled. " +
			"That node lets go of them if it is running.",
		example: "moveVolumes: tenant-a/payments",
		compile: func(c *Compiler, s Step, cluster Key) Action {
			return withoutOutput(c.tenant(s.Place, cluster).MoveVolumes)
		},
	})
	declare(definition[Key]{
		key: "volumesAttached", group: vsphere, needs: "vcenter",
		doc:     "Checks in vCenter that each volume of a tenant's cluster is attached to the running node that wants it.",
		example: "volumesAttached: tenant-a/payments",
		compile: func(c *Compiler, s Step, cluster Key) Action {
			return withoutOutput(c.tenant(s.Place, cluster).VolumesAttached)
		},
	})
	declare(definition[strictyaml.Duration]{
		key: "volumesRegistered", group: vsphere, needs: "vcenter",
		doc:     "Checks that CNS knows every volume of every cluster, and that none has been unregistered for this long.",
		example: "volumesRegistered: 3s",
		compile: func(_ *Compiler, _ Step, atLeast strictyaml.Duration) Action {
			return withoutOutput(kit.VolumesRegistered(time.Duration(atLeast)))
		},
	})
}

func (c *Compiler) tenant(at strictyaml.Place, cluster Key) kit.Tenant {
	c.Require(at, cluster != "", "a tenant needs its cluster, as NAMESPACE/CLUSTER")
	return kit.Tenant{Namespace: cluster.Object().Namespace, Cluster: cluster.Object().Name}
}

func claimVolume(c *Compiler, s Step, claim Claim) Action {
	c.Require(s.Place, claim.Name != "", "a claim needs a name")
	tenant := c.tenant(s.Place, claim.Cluster)
	return withoutOutput(func(ctx context.Context, p *harness.Platform) error {
		err := p.Kube.Get(ctx, client.ObjectKey{Namespace: tenant.Namespace, Name: string(claim.Name)}, &corev1.PersistentVolumeClaim{})
		if !apierrors.IsNotFound(err) {
			return err
		}
		return tenant.Claim(string(claim.Name), true)(ctx, p)
	})
}

func installSupervisor(c *Compiler, s Step, given Supervisor) Action {
	const most = 1000
	install := supervisor.Install{
		CSIVersion:    cmp.Or(given.CSI, fixture.FixedCSI),
		CAPIVersion:   fixture.CurrentCAPI,
		CSIReplicas:   int32(cmp.Or(given.CSIReplicas, 1)),
		CSIRetry:      time.Duration(given.CSIRetry),
		ClusterID:     given.ClusterID,
		ImageRegistry: given.Library != "",
	}
	c.Refuse(s.Place, OneOf("version of the CSI driver", install.CSIVersion, fixture.CSIVersions...))
	counts := []int{given.CSIReplicas}
	var tenants []kit.Tenant
	for _, t := range given.Tenants {
		tenant := c.tenant(s.Place, t.Cluster)
		tenant.Nodes = cmp.Or(t.Nodes, 1)
		tenant.Volumes = t.Volumes
		tenant.Library = string(given.Library)
		tenants = append(tenants, tenant)
		counts = append(counts, t.Nodes, t.Volumes)
	}
	inRange := slices.Min(counts) >= 0 && slices.Max(counts) <= most
	c.Require(s.Place, inRange, fmt.Sprintf("replicas, nodes and volumes must be from 0 to %d", most))
	return withoutOutput(kit.Supervisor(install, tenants...))
}
