package vcenter

import (
	"testing"

	. "github.com/onsi/gomega"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/sim/internal/programs/vsphere"
)

func (l *lab) read(ref reference, into any, properties ...string) {
	l.Expect(object.NewCommon(l.vim(l.admin), ref).Properties(l.ctx, ref, properties, into)).To(Succeed())
}

func TestAGuestFollowsItsVMsPower(t *testing.T) {
	l := newLab(t)
	l.Expect(l.CreateNode(l.ctx, l.service, "kubernetes", "worker-0", "", "10.0.0.11")).To(Succeed())
	node := object.NewVirtualMachine(l.vim(l.service), must(l.findVM("worker-0")))
	expect := func(tools, address string) {
		t.Helper()
		var vm mo.VirtualMachine
		l.read(node.Reference(), &vm, "summary", "guest.ipAddress", "guest.toolsRunningStatus")
		l.Expect(vm.Summary.Config).To(And(HaveField("NumCpu", int32(16)), HaveField("MemorySizeMB", int32(65536))))
		l.Expect([]any{vm.Guest, vm.Summary.Guest}).To(HaveEach(And(HaveField("ToolsRunningStatus", tools), HaveField("IpAddress", address))))
	}
	expect("guestToolsRunning", "10.0.0.11")
	l.Expect(node.RebootGuest(l.ctx)).To(Succeed())
	l.Expect(vsphere.RunTask(l.ctx, node.PowerOff)).To(Succeed())
	expect("guestToolsNotRunning", "")
	l.Expect(vsphere.RunTask(l.ctx, node.PowerOn)).To(Succeed())
	l.Expect(node.WaitForIP(l.ctx)).To(Equal("10.0.0.11"))
	l.Expect(l.Isolate("worker-0")).To(Succeed())
	expect("guestToolsNotRunning", "")
	l.Expect(l.recorded()).To(BeEmpty())
}

func TestAMissingAddressIsReportedOnlyWhenAskedFor(t *testing.T) {
	l := newLab(t)
	l.read(l.a, &mo.VirtualMachine{}, "guest.ipAddress")
	l.Expect(l.powerOn(l.service, l.a)).To(Succeed())
	l.read(l.a, &mo.VirtualMachine{}, "name", "parent", "summary", "runtime")
	l.Expect(l.recorded()).To(BeEmpty())
	l.read(l.a, &mo.VirtualMachine{}, "guest.ipAddress")
	l.Expect(l.recorded()).To(ConsistOf(And(HaveField("System", record.Limit), HaveField("Verb", record.RefusedLook))))
}

func TestTheDatastoreShowsNoPathOfThisMachine(t *testing.T) {
	l := newLab(t)
	var datastore mo.Datastore
	l.read(l.model.Map().Any("Datastore").Reference(), &datastore, "summary", "info")
	l.Expect(datastore.Summary).To(And(HaveField("Type", "VMFS"), HaveField("Url", datastoreURL)))
	l.Expect(datastore.Info.(*types.VmfsDatastoreInfo).Url).To(Equal(datastoreURL))
	l.Expect(l.Files()).To(ContainElement(HaveField("Name", "[LocalDS_0] a/a.vmx")))
}
