package vcenter

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/vmware/govmomi/cns"
	cnstypes "github.com/vmware/govmomi/cns/types"
	"github.com/vmware/govmomi/find"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/programs/vsphere"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

// lab has the VMs a and b in the Supervisor's folder, the VM outside, and one volume.
type lab struct {
	*WithT
	*VCenter
	ctx                    context.Context
	service, driver, admin *vsphere.Session
	folder, a, b, outside  types.ManagedObjectReference
	volume                 string

	recordsMu sync.Mutex
	records   []record.Record
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newLab(t *testing.T) *lab {
	l := &lab{WithT: NewWithT(t), ctx: t.Context()}
	l.VCenter = must(New(func(r record.Record) {
		l.recordsMu.Lock()
		defer l.recordsMu.Unlock()
		l.records = append(l.records, r)
	}, io.Discard))
	t.Cleanup(l.model.Remove)
	ca := pki.NewCA("test")
	open := func(user, password string, operator bool) *vsphere.Session {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		t.Cleanup(func() { listener.Close() })
		l.Serve(listener, ca.Server("127.0.0.1"), operator)
		return &vsphere.Session{URL: "https://" + listener.Addr().String() + "/sdk", User: user, Password: password, CA: ca.Cert, Dial: new(net.Dialer).DialContext}
	}
	l.service, l.admin = open(fixture.VMOperatorAccount, l.ServicePassword, false), open(fixture.Administrator, l.AdminPassword, true)
	l.driver = open(fixture.StorageAccount, l.StoragePassword, false)

	finder := find.NewFinder(l.vim(l.service))
	root, pool := must(finder.Folder(l.ctx, "/DC0/vm")), must(finder.ResourcePool(l.ctx, "/DC0/host/*/Resources"))
	create := func(in *object.Folder, name string) types.ManagedObjectReference {
		spec := types.VirtualMachineConfigSpec{Name: name, GuestId: "otherGuest", Files: &types.VirtualMachineFileInfo{VmPathName: "[LocalDS_0]"}}
		return must(vsphere.Finish(l.ctx, must(in.CreateVM(l.ctx, spec, pool, nil)))).Result.(types.ManagedObjectReference)
	}
	folder := must(finder.Folder(l.ctx, "/DC0/vm/"+Folder))
	l.folder, l.a, l.b, l.outside = folder.Reference(), create(folder, "a"), create(folder, "b"), create(root, "outside")
	l.volume = must(l.CreateVolume(l.ctx, l.service, "data"))
	return l
}

func (l *lab) vim(s *vsphere.Session) *vim25.Client { return must(s.Client(l.ctx)) }

func (l *lab) recorded() []record.Record {
	l.recordsMu.Lock()
	defer l.recordsMu.Unlock()
	return l.records
}

func (l *lab) specs(vm types.ManagedObjectReference) []cnstypes.CnsVolumeAttachDetachSpec {
	return []cnstypes.CnsVolumeAttachDetachSpec{{VolumeId: cnstypes.CnsVolumeId{Id: l.volume}, Vm: vm}}
}

func (l *lab) attach(vm types.ManagedObjectReference) error {
	_, err := l.driver.CNS(l.ctx, func(c *cns.Client) (*object.Task, error) { return c.AttachVolume(l.ctx, l.specs(vm)) })
	return err
}

func (l *lab) detach(vm types.ManagedObjectReference) error {
	_, err := l.driver.CNS(l.ctx, func(c *cns.Client) (*object.Task, error) { return c.DetachVolume(l.ctx, l.specs(vm)) })
	return err
}

func (l *lab) powerOn(s *vsphere.Session, vm types.ManagedObjectReference) error {
	task, err := object.NewVirtualMachine(l.vim(s), vm).PowerOn(l.ctx)
	if err == nil {
		_, err = vsphere.Finish(l.ctx, task)
	}
	return err
}

func (l *lab) grant(on types.ManagedObjectReference, p types.Permission) error {
	return object.NewAuthorizationManager(l.vim(l.admin)).SetEntityPermissions(l.ctx, on, []types.Permission{p})
}

func saying(words string) OmegaMatcher { return MatchError(ContainSubstring(words)) }

func TestAttachAndDetach(t *testing.T) {
	l := newLab(t)
	gone := types.ManagedObjectReference{Type: "VirtualMachine", Value: "vm-0"}
	for i, step := range []struct {
		do     func(types.ManagedObjectReference) error
		vm     types.ManagedObjectReference
		result OmegaMatcher
		holder string
	}{
		{l.attach, l.a, Succeed(), "a"},
		{l.attach, l.a, Succeed(), "a"},
		{l.attach, l.b, saying("is in use"), "a"},
		{l.detach, l.b, Succeed(), "a"},
		{l.detach, l.a, Succeed(), ""},
		{l.attach, gone, saying("already been deleted"), ""},
		{l.attach, l.b, Succeed(), "b"},
	} {
		l.Expect(step.do(step.vm)).To(step.result, "step %d", i)
		l.Expect(l.State().Volumes).To(Equal([]wire.Volume{{ID: l.volume, VM: step.holder}}), "step %d", i)
	}
	l.volume = "unknown"
	l.Expect(l.attach(l.a)).To(saying("could not be found"))
	l.Expect(l.State()).To(And(HaveField("Calls", 8), HaveField("Failures", 3), HaveField("Queued", 0)))
	l.Expect(l.recorded()).To(BeEmpty(), "the platform's own calls are not the remediation's")
}

func TestInaccessibleVMFillsTheQueue(t *testing.T) {
	l := newLab(t)
	l.Expect(l.attach(l.a)).To(Succeed())
	l.Expect(l.Isolate("nobody")).To(MatchError(`no VM is named "nobody"`))
	l.Expect(l.Isolate("a")).To(Succeed())
	l.Expect(l.State().VMs).To(Equal([]wire.VM{{Name: "a"}, {Name: "b", Accessible: true}, {Name: "outside", Accessible: true}}))

	l.Expect(l.powerOn(l.service, l.a)).To(saying(invalidState))
	messages := map[string]bool{}
	for range fixture.TaskCapacity - 1 {
		err := l.detach(l.a)
		l.Expect(err).To(And(saying(invalidState), BeAssignableToTypeOf(&vsphere.TaskError{})))
		messages[err.Error()] = true
	}
	l.Expect(messages).To(HaveLen(fixture.TaskCapacity-1), "a fresh opId in each error is what drives the flood")
	l.Expect(l.State()).To(And(HaveField("Queued", fixture.TaskCapacity), HaveField("Abandoned", fixture.TaskCapacity)))
	l.Expect(l.attach(l.b)).To(saying("Too many outstanding operations"))
	l.Expect(l.powerOn(l.service, l.b)).To(saying("Too many outstanding operations"))

	l.Expect(object.NewVirtualMachine(l.vim(l.service), l.a).Unregister(l.ctx)).To(Succeed())
	l.Expect(l.attach(l.b)).To(saying("Too many outstanding operations"), "removing the VM frees no slot")
	l.SetRunning(false)
	l.SetRunning(true)
	l.Expect(l.State()).To(And(HaveField("Queued", 0), HaveField("Abandoned", 0)))
	l.Expect(l.attach(l.b)).To(Succeed())
}

func TestRestartDropsSessions(t *testing.T) {
	l := newLab(t)
	old := l.vim(l.admin)
	l.SetRunning(false)
	l.Expect(l.admin.Client(l.ctx)).Error().To(saying("503"))
	l.SetRunning(true)
	l.Expect(methods.GetCurrentTime(l.ctx, old)).Error().To(saying("NotAuthenticated"))
	l.Expect(object.NewVirtualMachine(old, l.outside).PowerOn(l.ctx)).Error().To(saying("not authenticated"))
	l.Expect(l.powerOn(l.admin, l.outside)).To(Succeed(), "a Session logs in again")
}

func TestSlotFromBeforeARestartFreesNothing(t *testing.T) {
	var q queue
	old, _ := q.take()
	q.reset()
	q.take()
	old.release()
	if taken, _ := q.depth(); taken != 1 {
		t.Errorf("taken = %d, want 1", taken)
	}
}

func TestBurstEndsByItself(t *testing.T) {
	l := newLab(t)
	l.Burst(time.Millisecond)
	l.Eventually(l.State, time.Minute).Should(HaveField("Queued", 0))
	l.Burst(time.Hour)
	l.Expect(l.attach(l.a)).To(saying(overloaded))
	l.Expect(l.State().Abandoned).To(BeZero())
}

func TestLogin(t *testing.T) {
	l := newLab(t)
	for _, tt := range []struct {
		user, password string
		result         OmegaMatcher
	}{
		{"Administrator@VSPHERE.local", l.AdminPassword, Succeed()},
		{fixture.Administrator, "wrong", saying("failed to log in")},
		{fixture.Administrator, l.ServicePassword, saying("failed to log in")},
		{"root", l.AdminPassword, saying("failed to log in")},
	} {
		_, err := (&vsphere.Session{URL: l.admin.URL, CA: l.admin.CA, Dial: l.admin.Dial, User: tt.user, Password: tt.password}).Client(l.ctx)
		l.Expect(err).To(tt.result, tt.user)
	}
	stranger := &vsphere.Session{URL: l.admin.URL, CA: pki.NewCA("other").Cert, Dial: l.admin.Dial}
	l.Expect(stranger.Client(l.ctx)).Error().To(saying("unknown authority"))
}

func TestGrants(t *testing.T) {
	for _, tt := range []struct {
		name       string
		onFolder   bool
		permission types.Permission
		a, b       bool
	}{
		{"on one VM", false, types.Permission{Principal: fixture.Administrator, RoleId: adminRole}, true, false},
		{"propagated to a group", true, types.Permission{Principal: `VSPHERE.LOCAL\Administrators`, RoleId: adminRole, Propagate: true}, true, true},
		{"not propagated", true, types.Permission{Principal: fixture.Administrator, RoleId: adminRole}, false, false},
		{"read-only", false, types.Permission{Principal: fixture.Administrator, RoleId: -2}, false, false},
		{"someone else", false, types.Permission{Principal: "guest", RoleId: adminRole}, false, false},
	} {
		t.Run(tt.name, func(t *testing.T) {
			l := newLab(t)
			on := l.a
			if tt.onFolder {
				on = l.folder
			}
			l.Expect(l.grant(on, tt.permission)).To(Succeed())
			result := map[bool]OmegaMatcher{true: Succeed(), false: saying("Permission to perform this operation was denied")}
			l.Expect(l.powerOn(l.admin, l.a)).To(result[tt.a])
			l.Expect(l.powerOn(l.admin, l.b)).To(result[tt.b])
			l.Expect(l.State().VMs[:2]).To(HaveExactElements(HaveField("PoweredOn", tt.a), HaveField("PoweredOn", tt.b)))
		})
	}
}

func TestOperatorIsRecorded(t *testing.T) {
	l := newLab(t)
	unregister := func(vm types.ManagedObjectReference) error {
		return object.NewVirtualMachine(l.vim(l.admin), vm).Unregister(l.ctx)
	}
	full := types.Permission{Principal: fixture.Administrator, RoleId: adminRole}
	l.Expect(find.NewFinder(l.vim(l.admin)).VirtualMachineList(l.ctx, "/DC0/vm/Namespaces/*")).To(HaveLen(2))
	l.Expect(l.powerOn(l.admin, l.outside)).To(Succeed())
	atBoot := l.permissionItems()
	l.Expect(l.grant(l.a, full)).To(Succeed())
	l.Expect(l.grant(l.b, full)).To(Succeed())
	l.Expect(l.permissionItems()[len(atBoot):]).To(HaveExactElements(
		HaveField("Name", fixture.Administrator+" on a"), HaveField("Name", fixture.Administrator+" on b")))
	l.Expect(unregister(l.a)).To(Succeed())
	l.Expect(object.NewAuthorizationManager(l.vim(l.admin)).RemoveEntityPermission(l.ctx, l.b, fixture.Administrator, false)).To(Succeed())
	l.Expect(l.permissionItems()).To(Equal(atBoot))
	l.Expect(unregister(l.b)).To(saying("denied"))

	call := func(verb, resource, name string, denied bool) record.Record {
		return record.Record{System: record.VCenter, Verb: verb, Resource: resource, Name: name, Summary: verb + " " + name, Denied: denied}
	}
	l.Expect(l.recorded()).To(Equal([]record.Record{
		call("PowerOnVM_Task", "VirtualMachine", "outside", false),
		call("SetEntityPermissions", "Permission", "a", false), call("SetEntityPermissions", "Permission", "b", false),
		call("UnregisterVM", "VirtualMachine", "a", false),
		call("RemoveEntityPermission", "Permission", "b", false),
		call("UnregisterVM", "VirtualMachine", "b", true),
	}))
}

func TestAppliance(t *testing.T) {
	l := newLab(t)
	var fleet hosts.Fleet
	appliance, supervisor := fleet.Add("vcenter", format.RoleVCenter, "10.0.0.2"), fleet.Add("supervisor", format.RoleSupervisor, "10.0.0.3")
	l.Install(appliance, supervisor)
	l.Burst(time.Hour)
	for _, step := range []struct {
		script, output string
		status, queued int
	}{
		{"/usr/lib/vmware-wcp/decryptK8Pwd.py", "IP: 10.0.0.3\nPWD: " + supervisor.Password + "\n", 0, fixture.TaskCapacity},
		{"service-control --restart nonesuch", "the service nonesuch is not modelled", 2, fixture.TaskCapacity},
		{"dir-cli user find-by-name --account administrator --password wrong", "failed to log in", 1, fixture.TaskCapacity},
		{"service-control --bounce vpxd", "--bounce is not modelled", 2, fixture.TaskCapacity},
		{"service-control --start vpxd", "Successfully started", 0, fixture.TaskCapacity},
		{"service-control --stop vmware-vpxd; service-control --status", "Stopped:\n", 0, 0},
		{"service-control --restart --all; service-control --status", "Running:\n", 0, 0},
		{"vmon-cli -k vpxd; vmon-cli --status vpxd", "RunState: STOPPED", 0, 0},
	} {
		output, status := appliance.Run(l.ctx, step.script)
		l.Expect(output).To(ContainSubstring(step.output))
		l.Expect([]int{status, l.State().Queued}).To(Equal([]int{step.status, step.queued}), step.script)
	}
}
