package vmoperator

import (
	"context"
	"sync"

	"github.com/vmware/govmomi/find"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/view"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/relapse-harness/relapse/internal/protocol/site"
	"github.com/relapse-harness/relapse/internal/protocol/supervisor/api"
	"github.com/relapse-harness/relapse/sim/internal/programs/vsphere"
)

// inventory is the operator's dealings with vCenter.
type inventory struct {
	session *vsphere.Session

	mu        sync.Mutex
	folders   map[string]*object.Folder
	pool      *object.ResourcePool
	datastore string
}

// machine is a VM as vCenter has it.
type machine struct {
	ref              types.ManagedObjectReference
	uuid, connection string
	poweredOn        bool
}

// powerState is empty for a VM that vCenter cannot reach.
func (m machine) powerState() string {
	switch {
	case m.connection != string(types.VirtualMachineConnectionStateConnected):
		return ""
	case m.poweredOn:
		return api.PoweredOn
	}
	return api.PoweredOff
}

func (inv *inventory) list(ctx context.Context) (map[string]machine, error) {
	vim, err := inv.session.Client(ctx)
	if err != nil {
		return nil, err
	}
	all, err := view.NewManager(vim).CreateContainerView(ctx, vim.ServiceContent.RootFolder, []string{"VirtualMachine"}, true)
	if err != nil {
		return nil, err
	}
	defer all.Destroy(ctx) //nolint:errcheck // A view ends with its session anyway.
	var vms []mo.VirtualMachine
	properties := []string{"name", "summary.config.uuid", "runtime.connectionState", "runtime.powerState"}
	if err := all.Retrieve(ctx, []string{"VirtualMachine"}, properties, &vms); err != nil {
		return nil, err
	}
	machines := map[string]machine{}
	for _, vm := range vms {
		poweredOn := vm.Runtime.PowerState == types.VirtualMachinePowerStatePoweredOn
		machines[vm.Name] = machine{vm.Self, vm.Summary.Config.Uuid, string(vm.Runtime.ConnectionState), poweredOn}
	}
	return machines, nil
}

// provision creates a VM, unless an earlier attempt did, and powers it on.
func (inv *inventory) provision(ctx context.Context, namespace, name string, m machine) (machine, error) {
	folder, err := inv.folder(ctx, namespace)
	if err != nil {
		return m, err
	}
	if m.uuid == "" {
		spec := vsphere.NodeSpec(name, site.UUID(0, namespace+"/"+name), inv.datastore)
		task, err := folder.CreateVM(ctx, spec, inv.pool, nil)
		if err != nil {
			return m, err
		}
		info, err := vsphere.Finish(ctx, task)
		if err != nil {
			return m, err
		}
		m = machine{ref: info.Result.(types.ManagedObjectReference), uuid: spec.Uuid, connection: "connected"}
	}
	if m.poweredOn {
		return m, nil
	}
	return m, vsphere.RunTask(ctx, object.NewVirtualMachine(folder.Client(), m.ref).PowerOn)
}

func (inv *inventory) destroy(ctx context.Context, m machine) error {
	vim, err := inv.session.Client(ctx)
	if err != nil {
		return err
	}
	vm := object.NewVirtualMachine(vim, m.ref)
	if m.poweredOn {
		if err := vsphere.RunTask(ctx, vm.PowerOff); err != nil {
			return err
		}
	}
	return vsphere.RunTask(ctx, vm.Destroy)
}

// folder finds or makes vm/Namespaces/NAMESPACE.
func (inv *inventory) folder(ctx context.Context, namespace string) (*object.Folder, error) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	if folder := inv.folders[namespace]; folder != nil {
		return folder, nil
	}
	vim, err := inv.session.Client(ctx)
	if err != nil {
		return nil, err
	}
	finder := find.NewFinder(vim)
	datacenter, err := finder.DefaultDatacenter(ctx)
	if err != nil {
		return nil, err
	}
	finder.SetDatacenter(datacenter)
	if inv.pool == nil {
		datastore, err := finder.DefaultDatastore(ctx)
		if err != nil {
			return nil, err
		}
		inv.pool, err = finder.DefaultResourcePool(ctx)
		if err != nil {
			return nil, err
		}
		inv.datastore, inv.folders = datastore.Name(), map[string]*object.Folder{}
	}
	roots, err := datacenter.Folders(ctx)
	if err != nil {
		return nil, err
	}
	folder := roots.VmFolder
	for _, name := range []string{"Namespaces", namespace} {
		child, err := object.NewSearchIndex(vim).FindChild(ctx, folder, name)
		if err == nil && child == nil {
			child, err = folder.CreateFolder(ctx, name)
		}
		if err != nil {
			return nil, err
		}
		folder = object.NewFolder(vim, child.Reference())
	}
	inv.folders[namespace] = folder
	return folder, nil
}
