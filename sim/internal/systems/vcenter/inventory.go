package vcenter

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
	"k8s.io/utils/ptr"

	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

type fields = map[string]string

func item(resource, name string, settings fields) wire.Item {
	return wire.Item{System: string(record.VCenter), Resource: resource, Name: name, Fields: settings}
}

// Items lists what lasts in vCenter, whether or not vpxd is running.
func (v *VCenter) Items() []wire.Item {
	items := slices.Concat(v.permissionItems(), v.roleItems(), v.accounts.items(), v.optionItems())
	for _, entity := range v.model.Map().All("") {
		items = append(items, v.entityItems(entity)...)
	}
	volumes, _, _ := v.volumes.snapshot()
	unregistered, _ := v.volumes.registrations()
	for _, volume := range volumes {
		registered := !slices.Contains(unregistered, volume.ID)
		items = append(items, item("volumes", volume.ID, fields{"vm": volume.VM, "registered": strconv.FormatBool(registered)}))
	}
	slices.SortFunc(items, func(a, b wire.Item) int {
		return cmp.Or(strings.Compare(a.Resource, b.Resource), strings.Compare(a.Name, b.Name))
	})
	return items
}

// entityItems names a VM as records do. Any other object has its path, since each datacenter and cluster repeats the same names.
func (v *VCenter) entityItems(entity mo.Entity) []wire.Item {
	var items []wire.Item
	settings := fields{}
	v.context().WithLock(entity, func() {
		switch entity := entity.(type) {
		case *simulator.VirtualMachine:
			items = v.vmItems(entity)
		case *simulator.HostSystem:
			settings["connection"] = string(entity.Runtime.ConnectionState)
			settings["maintenance"] = strconv.FormatBool(entity.Runtime.InMaintenanceMode)
		case *simulator.ResourcePool:
			settings["cpu"] = describeAllocation(&entity.Config.CpuAllocation)
			settings["memory"] = describeAllocation(&entity.Config.MemoryAllocation)
		case *simulator.ClusterComputeResource:
			if config, ok := entity.ConfigurationEx.(*types.ClusterConfigInfoEx); ok {
				settings["drs"], settings["ha"] = isOn(config.DrsConfig.Enabled), isOn(config.DasConfig.Enabled)
			}
		}
	})
	if items != nil {
		items[0].Fields["folder"] = v.pathOf(v.parentOf(entity))
		return items
	}
	ref := entity.Reference()
	other := item(strings.ToLower(ref.Type)+"s", v.pathOf(&ref), settings)
	other.Inert = ref.Type == "Folder"
	return []wire.Item{other}
}

func isOn(setting *bool) string { return strconv.FormatBool(setting != nil && *setting) }

func (v *VCenter) parentOf(entity mo.Entity) (parent *reference) {
	v.context().WithLock(entity, func() { parent = entity.Entity().Parent })
	return parent
}

// pathOf is an object's path as govc has it.
func (v *VCenter) pathOf(ref *reference) string {
	var names []string
	for ref != nil {
		entity, ok := v.model.Map().Get(*ref).(mo.Entity)
		if !ok || v.parentOf(entity) == nil {
			break
		}
		names = slices.Insert(names, 0, v.nameOf(*ref))
		ref = v.parentOf(entity)
	}
	return "/" + strings.Join(names, "/")
}

// vmItems has the VM first, and then its snapshots.
func (v *VCenter) vmItems(vm *simulator.VirtualMachine) []wire.Item {
	settings := fields{"power": string(vm.Runtime.PowerState), "connection": string(vm.Runtime.ConnectionState)}
	if vm.Config != nil {
		var devices, extra []string
		for _, device := range vm.Config.Hardware.Device {
			// A volume has its VM among its own fields.
			if v.volumes.volumeOf(device) == "" {
				devices = append(devices, describeDevice(device))
			}
		}
		for _, option := range vm.Config.ExtraConfig {
			extra = append(extra, fmt.Sprint(option.GetOptionValue().Key, "=", option.GetOptionValue().Value))
		}
		settings["cpus"], settings["memoryMB"] = fmt.Sprint(vm.Config.Hardware.NumCPU), fmt.Sprint(vm.Config.Hardware.MemoryMB)
		settings["devices"], settings["extraConfig"] = strings.Join(devices, ", "), digest(extra)
		settings["cpu"], settings["memory"] = describeAllocation(vm.Config.CpuAllocation), describeAllocation(vm.Config.MemoryAllocation)
		settings["uuid"], settings["template"] = vm.Config.Uuid, strconv.FormatBool(vm.Config.Template)
	}
	items := []wire.Item{item("vms", vm.Name, settings)}
	var trees []types.VirtualMachineSnapshotTree
	if vm.Snapshot != nil {
		trees = slices.Clone(vm.Snapshot.RootSnapshotList)
	}
	for i := 0; i < len(trees); i++ {
		// A snapshot is not inert, since it locks the VM's volumes to it.
		items = append(items, item("snapshots", vm.Name+"/"+trees[i].Name, fields{"vm": vm.Name}))
		trees = append(trees, trees[i].ChildSnapshotList...)
	}
	return items
}

// describeAllocation gives no limit as -1, as vCenter does.
func describeAllocation(allocation *types.ResourceAllocationInfo) string {
	given := ptr.Deref(allocation, types.ResourceAllocationInfo{})
	shares := ptr.Deref(given.Shares, types.SharesInfo{})
	return fmt.Sprintf("limit %d, reservation %d, shares %s %d",
		ptr.Deref(given.Limit, -1), ptr.Deref(given.Reservation, 0), shares.Level, shares.Shares)
}

func describeDevice(device types.BaseVirtualDevice) string {
	name := strings.TrimPrefix(fmt.Sprintf("%T", device), "*types.Virtual")
	if disk, ok := device.(*types.VirtualDisk); ok {
		return fmt.Sprintf("%s of %d KB", name, disk.CapacityInKB)
	}
	if connection := device.GetVirtualDevice().Connectable; connection != nil && !connection.StartConnected {
		return name + " (disconnected)"
	}
	return name
}

func digest(values []string) string {
	slices.Sort(values)
	return fmt.Sprintf("sha256:%.8x", sha256.Sum256([]byte(strings.Join(values, "\n"))))
}

func (v *VCenter) roles() (roles []types.AuthorizationRole) {
	v.context().WithLock(v.authorizer, func() { roles = slices.Clone(v.authorizer.RoleList) })
	return roles
}

func (v *VCenter) roleItems() []wire.Item {
	var items []wire.Item
	for _, role := range v.roles() {
		// A field for each privilege lets the judge tell one that is given back from one that is new.
		privileges := fields{}
		for _, privilege := range role.Privilege {
			privileges["privileges."+privilege] = "granted"
		}
		if role.System {
			privileges = fields{"privileges": fmt.Sprintf("%d, %s", len(role.Privilege), digest(slices.Clone(role.Privilege)))}
		}
		items = append(items, item("roles", role.Name, privileges))
	}
	return items
}

// permissionItems leaves out those whose object has left the inventory.
func (v *VCenter) permissionItems() []wire.Item {
	var grants []types.Permission
	v.context().WithLock(v.authorizer, func() { grants = slices.Clone(v.authorizer.grants) })
	roles := map[int32]string{}
	for _, role := range v.roles() {
		roles[role.RoleId] = role.Name
	}
	var items []wire.Item
	for _, g := range grants {
		if v.model.Map().Get(*g.Entity) != nil {
			object := v.nameOf(*g.Entity)
			settings := fields{"object": object, "role": roles[g.RoleId], "propagate": strconv.FormatBool(g.Propagate)}
			items = append(items, item("permissions", g.Principal+" on "+object, settings))
		}
	}
	return items
}

func (v *VCenter) optionItems() []wire.Item {
	var items []wire.Item
	manager := v.model.Map().OptionManager()
	v.context().WithLock(manager, func() {
		for _, option := range manager.Setting {
			value := option.GetOptionValue()
			items = append(items, item("options", value.Key, fields{"value": fmt.Sprint(value.Value)}))
		}
	})
	return items
}

// items counts an account's passwords, of which even a digest would say too much.
func (d *directory) items() []wire.Item {
	d.mu.Lock()
	defer d.mu.Unlock()
	var items []wire.Item
	for _, a := range d.accounts {
		items = append(items, item("accounts", a.name, fields{"password": fmt.Sprint("number ", a.resets+1)}))
	}
	return items
}
