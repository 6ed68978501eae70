package vcenter

import (
	"testing"

	. "github.com/onsi/gomega"
	"github.com/vmware/govmomi/cli/disk"
	"github.com/vmware/govmomi/event"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/view"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/programs/vsphere"
)

func (l *lab) disksOf(vm reference) object.VirtualDeviceList {
	return must(object.NewVirtualMachine(l.vim(l.admin), vm).Device(l.ctx)).SelectByType(&types.VirtualDisk{})
}

func (l *lab) events() (messages []string) {
	for _, e := range must(event.NewManager(l.vim(l.admin)).QueryEvents(l.ctx, types.EventFilterSpec{MaxCount: 1000})) {
		messages = append(messages, e.GetEvent().FullFormattedMessage)
	}
	return messages
}

func TestAVolumeIsADeviceOfItsVM(t *testing.T) {
	l := newLab(t)
	vm, before := object.NewVirtualMachine(l.vim(l.admin), l.outside), l.Items()
	l.Expect(l.attach(l.outside)).To(Succeed())
	l.Expect(l.disksOf(l.outside)).To(ConsistOf(HaveField("VDiskId.Id", l.volume)))
	disks := must(disk.NewManager(l.ctx, l.vim(l.admin), nil))
	l.Expect(disks.List(l.ctx)).To(ConsistOf(types.ID{Id: l.volume}))
	l.Expect(must(disks.Retrieve(l.ctx, l.volume)).Config.ConsumerId).To(HaveLen(1))
	l.Expect(disks.Delete(l.ctx, l.volume)).To(saying("is in use"))

	l.Expect(vm.RemoveDevice(l.ctx, true, l.disksOf(l.outside)...)).To(Succeed())
	l.Expect(l.Items()).To(Equal(before), "removing the device is a detach")
	l.Expect(l.recorded()).To(ConsistOf(HaveField("Also", ConsistOf(l.volume))))

	l.Expect(disks.AttachDisk(l.ctx, vm, l.volume)).To(Succeed())
	l.Expect(vm.RemoveDevice(l.ctx, false, l.disksOf(l.outside)...)).To(Succeed())
	l.Expect(l.State().Volumes).To(BeEmpty(), "the disk went with its files")
}

func TestAVolumeOutlivesItsVM(t *testing.T) {
	l := newLab(t)
	l.Expect(l.attach(l.a)).To(Succeed())
	l.Expect(vsphere.RunTask(l.ctx, object.NewVirtualMachine(l.vim(l.service), l.a).Destroy)).To(Succeed())
	l.Expect(l.State().Volumes).To(ConsistOf(wire.Volume{ID: l.volume}))
	l.Expect(l.Files()).To(ContainElement(HaveField("Name", HaveSuffix(l.volume+".vmdk"))))
	l.Expect(l.attach(l.b)).To(Succeed())
}

func TestADenialIsExplained(t *testing.T) {
	l := newLab(t)
	manager := object.NewAuthorizationManager(l.vim(l.admin))
	l.Expect(l.powerOn(l.admin, l.a)).To(saying(noPermission))
	l.Expect(manager.RetrieveEntityPermissions(l.ctx, l.a, true)).To(ContainElement(
		types.Permission{Entity: &l.folder, Principal: `VSPHERE.LOCAL\Administrators`, Group: true, RoleId: readOnlyRole, Propagate: true}))

	l.Expect(l.attach(l.a)).To(Succeed())
	role := must(manager.RoleList(l.ctx)).ByName("WorkloadStorageManagement")
	l.Expect(manager.UpdateRole(l.ctx, role.RoleId, role.Name, without(role.Privilege, []string{changeDevices}))).To(Succeed())
	l.Expect(l.detach(l.a)).To(saying("ServerFaultCode: NoPermission"))
	l.Expect(must(manager.FetchUserPrivilegeOnEntities(l.ctx, []reference{l.a}, fixture.StorageAccount))[0].Privileges).To(
		And(ContainElement(addDisk), Not(ContainElement(changeDevices))))

	stranger := &vsphere.Session{URL: l.admin.URL, CA: l.admin.CA, Dial: l.admin.Dial, User: fixture.StorageAccount, Password: "old"}
	l.Expect(stranger.Client(l.ctx)).Error().To(HaveOccurred())
	l.Expect(l.events()).To(ContainElements(
		ContainSubstring("missing permission VirtualMachine.Interact.PowerOn on a"), HaveSuffix("Removed privileges: "+changeDevices+"."),
		"Cannot login "+fixture.StorageAccount+"@127.0.0.1"))
}

func TestQueuedTasksOutlastLaterOnes(t *testing.T) {
	l := newLab(t)
	l.Expect(l.powerOn(l.admin, l.outside)).To(Succeed())
	l.Expect(l.tasksIn(types.TaskInfoStateSuccess)).To(ContainElement(And(
		HaveField("EntityName", "outside"), HaveField("Reason", &types.TaskReasonUser{UserName: `VSPHERE.LOCAL\Administrator`}))))
	l.Expect(l.Isolate("a")).To(Succeed())
	l.Expect(l.attach(l.a)).NotTo(Succeed())
	for range 1100 {
		l.tasks.lastFailure = l.tasks.lastFailure.Add(-failureSpacing)
		l.tasks.fail("AttachDisk_Task", l.b, overloadedFault())
	}
	l.Expect(l.tasksIn(types.TaskInfoStateQueued)).To(HaveLen(1))
	recent := must(view.NewManager(l.vim(l.admin)).CreateTaskView(l.ctx, l.vim(l.admin).ServiceContent.TaskManager))
	l.Expect(recent.Collect(l.ctx, func(tasks []types.TaskInfo) {
		l.Expect(tasks).To(ContainElement(HaveField("State", types.TaskInfoStateQueued)))
	})).To(Succeed())
}
