package step

import (
	"context"
	"fmt"
	"time"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/supervisor/api"
)

func init() {
	declare(definition[Key]{
		key: "isolateVM", group: vsphere, needs: "vcenter", output: true,
		doc:     "Makes one node of a tenant's cluster inaccessible. The seed chooses which. The output is the VM's name.",
		example: "isolateVM: tenant-a/payments",
		compile: isolateVM,
	})
	declare(definition[strictyaml.Duration]{
		key: "taskBurst", group: vsphere, needs: "vcenter",
		doc:     "Fills vCenter's task queue for this long.",
		example: "taskBurst: 2s",
		compile: func(_ *Compiler, _ Step, length strictyaml.Duration) Action {
			return injecting("task-burst", harness.Arguments{"for": time.Duration(length).String()})
		},
	})
	declare(definition[string]{
		key: "rotatePassword", group: vsphere, needs: "vcenter",
		doc:     "Gives a vCenter account a password that nobody is told. Its sessions go on.",
		example: "rotatePassword: " + fixture.StorageAccount,
		compile: func(c *Compiler, s Step, account string) Action {
			c.Refuse(s.Place, OneOf("account", account, fixture.StorageAccount, fixture.VMOperatorAccount, fixture.Administrator))
			return withoutOutput(kit.Inject("rotate-password", harness.Arguments{"account": account}))
		},
	})
}

func isolateVM(c *Compiler, s Step, cluster Key) Action {
	tenant := c.tenant(s.Place, cluster)
	return func(ctx context.Context, p *harness.Platform) (string, error) {
		var vms api.VirtualMachineList
		if err := tenant.List(ctx, p, &vms); err != nil {
			return "", fmt.Errorf("list the VMs of cluster %s: %w", tenant.Cluster, err)
		}
		if len(vms.Items) == 0 {
			return "", fmt.Errorf("cluster %s has no VM", tenant.Cluster)
		}
		victim := vms.Items[c.Site.Pick("victim", len(vms.Items))].Name
		return p.Inject(ctx, "isolate-vm", harness.Arguments{"vm": victim})
	}
}
