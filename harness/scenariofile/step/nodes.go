package step

import (
	"context"
	"fmt"

	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
	"github.com/relapse-harness/relapse/internal/protocol/supervisor/api"
)

func init() {
	declare(definition[Key]{
		key: "nodesRunning", group: vsphere, needs: "vcenter",
		doc:     "Checks in vCenter that a tenant's cluster has as many running nodes as it asks for.",
		example: "nodesRunning: tenant-a/payments",
		compile: func(c *Compiler, s Step, cluster Key) Action {
			return withoutOutput(nodesRunning(c.tenant(s.Place, cluster)))
		},
	})
}

func nodesRunning(tenant kit.Tenant) harness.Step {
	return func(ctx context.Context, p *harness.Platform) error {
		var workers clusterv1.MachineDeployment
		if err := p.Kube.Get(ctx, client.ObjectKey{Namespace: tenant.Namespace, Name: tenant.Cluster + "-workers"}, &workers); err != nil {
			return fmt.Errorf("read the MachineDeployment of cluster %s: %w", tenant.Cluster, err)
		}
		var vms api.VirtualMachineList
		if err := tenant.List(ctx, p, &vms); err != nil {
			return fmt.Errorf("list the nodes of cluster %s: %w", tenant.Cluster, err)
		}
		state, err := p.VCenter.State(ctx)
		if err != nil {
			return fmt.Errorf("read vCenter's VMs: %w", err)
		}
		running := 0
		for _, vm := range vms.Items {
			if state.Runs(vm.Name) {
				running++
			}
		}
		if want := int(ptr.Deref(workers.Spec.Replicas, 1)); running < want {
			return fmt.Errorf("cluster %s has %d of %d nodes running", tenant.Cluster, running, want)
		}
		return nil
	}
}
