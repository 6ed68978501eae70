package step

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/supervisor"
)

// CSIDriver installs the vSphere CSI driver for the cluster's own nodes.
type CSIDriver struct {
	// Version is v2.6.0, which cannot detach a volume from a VM that is gone, or by default v2.7.0.
	Version string `json:"version,omitempty"`
	// Claims, as NAMESPACE/NAME, each get a volume in vCenter. Their namespaces must exist.
	Claims []Key `json:"claims,omitempty"`
}

func init() {
	declare(definition[CSIDriver]{
		key: "csiDriver", group: vsphere, needs: "vcenter",
		doc:     "Installs the vSphere CSI driver, which attaches volumes to the workers' VMs. The fault node-vms makes those.",
		example: "csiDriver: {claims: [default/data]}",
		compile: installCSIDriver,
	})
	declare(definition[Key]{
		key: "claimAttached", group: vsphere, needs: "vcenter",
		doc:     "Checks in vCenter that a claim's volume is attached to the VM of a node on which a pod that mounts it runs.",
		example: "claimAttached: default/data",
		compile: func(c *Compiler, s Step, claim Key) Action {
			c.Require(s.Place, claim != "", "the claim is needed, as NAMESPACE/NAME")
			return withoutOutput(claimAttached(claim.Object()))
		},
	})
}

func installCSIDriver(c *Compiler, s Step, given CSIDriver) Action {
	install := supervisor.Install{Vanilla: true, CSIVersion: cmp.Or(given.Version, fixture.FixedDetachCSI), CSIReplicas: 1}
	c.Refuse(s.Place, OneOf("version of the CSI driver", install.CSIVersion, fixture.VanillaCSIVersions...))
	var claims []harness.Step
	for _, claim := range given.Claims {
		claims = append(claims, kit.Tenant{Namespace: claim.Object().Namespace}.Claim(claim.Object().Name, false))
	}
	driverRuns := kit.RolledOut("vmware-system-csi", "vsphere-csi-controller")
	return withoutOutput(kit.InOrder(kit.Supervisor(install), kit.Together(claims...), driverRuns))
}

func claimAttached(key client.ObjectKey) harness.Step {
	return func(ctx context.Context, p *harness.Platform) error {
		var claim corev1.PersistentVolumeClaim
		if err := p.Kube.Get(ctx, key, &claim); err != nil {
			return fmt.Errorf("read claim %s: %w", key, err)
		}
		var pods corev1.PodList
		if err := p.Kube.List(ctx, &pods, client.InNamespace(key.Namespace)); err != nil {
			return fmt.Errorf("list the pods beside claim %s: %w", key, err)
		}
		state, err := p.VCenter.State(ctx)
		if err != nil {
			return fmt.Errorf("read vCenter's volumes: %w", err)
		}
		holder := kit.Holder(state, &claim)
		for _, pod := range pods.Items {
			for _, volume := range pod.Spec.Volumes {
				mounts := volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ClaimName == key.Name
				if mounts && pod.Status.Phase == corev1.PodRunning && pod.Spec.NodeName == holder {
					return nil
				}
			}
		}
		return fmt.Errorf("the volume of claim %s is on %s, where no pod runs with it", key, cmp.Or(holder, "no VM"))
	}
}
