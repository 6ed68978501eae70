package vcenter

import (
	"testing"

	. "github.com/onsi/gomega"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/session"
	"github.com/vmware/govmomi/task"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// tasksIn reads the history as govc tasks -s does.
func (l *lab) tasksIn(state types.TaskInfoState) []types.TaskInfo {
	filter := types.TaskFilterSpec{State: []types.TaskInfoState{state}}
	history := must(task.NewManager(l.vim(l.admin)).CreateCollectorForTasks(l.ctx, filter))
	return must(history.ReadNextTasks(l.ctx, 1000))
}

func TestAFloodShowsInTheTasksAndTheLog(t *testing.T) {
	l := newLab(t)
	l.Expect(l.Isolate("a")).To(Succeed())
	for range fixture.TaskCapacity + 1 {
		l.Expect(l.attach(l.a)).NotTo(Succeed())
	}
	l.Expect(l.tasksIn(types.TaskInfoStateQueued)).To(And(HaveLen(fixture.TaskCapacity), HaveEach(HaveField("EntityName", "a"))))
	l.Expect(l.tasksIn(types.TaskInfoStateError)).To(ConsistOf(HaveField("Error.LocalizedMessage", overloadedMessage)))
	l.Expect(l.tasksIn(types.TaskInfoStateSuccess)).NotTo(ContainElement(HaveField("Name", attachTask)))
	l.Expect(l.vpxdLog.read()).To(ContainSubstring(overloaded))

	l.SetRunning(false)
	l.SetRunning(true)
	l.Expect(l.tasksIn(types.TaskInfoStateQueued)).To(BeEmpty())
}

func TestSessionLimit(t *testing.T) {
	l := newLab(t)
	l.vim(l.driver)
	l.LimitSessions(5)
	l.Expect(l.LeakSessions(fixture.StorageAccount)).To(Succeed())
	l.Expect(l.admin.Client(l.ctx)).Error().To(saying("503 Service Unavailable"))
	l.Expect(l.vpxdLog.read()).To(ContainSubstring("Out of HTTP sessions: Limited to 5"))
	l.Expect(l.attach(l.a)).To(Succeed(), "an open session goes on")

	l.Expect(session.NewManager(l.vim(l.service)).Logout(l.ctx)).To(Succeed())
	l.Expect(l.admin.Client(l.ctx)).Error().NotTo(HaveOccurred())
}

func TestASnapshotHoldsAVolume(t *testing.T) {
	l := newLab(t)
	l.Expect(l.attach(l.a)).To(Succeed())
	l.Expect(l.RunTask(l.ctx, l.service, "a", func(vm *object.VirtualMachine) (*object.Task, error) {
		return vm.CreateSnapshot(l.ctx, "backup", "", false, false)
	})).To(Succeed())
	l.Expect(l.detach(l.a)).To(saying("Invalid configuration for device"))
	l.Expect(l.Items()).To(ContainElement(item("snapshots", "a/backup", fields{"vm": "a"})))

	l.Expect(l.RunTask(l.ctx, l.service, "a", func(vm *object.VirtualMachine) (*object.Task, error) {
		return vm.RemoveAllSnapshot(l.ctx, nil)
	})).To(Succeed())
	l.Expect(l.detach(l.a)).To(Succeed())
}

func TestItemsChangeOnlyWithVCenter(t *testing.T) {
	l := newLab(t)
	before := l.Items()
	l.SetRunning(false)
	l.Expect(l.Items()).To(Equal(before))
	l.SetRunning(true)

	l.Expect(l.powerOn(l.admin, l.outside)).To(Succeed())
	l.Expect(l.grant(l.a, types.Permission{Principal: "guest", RoleId: adminRole})).To(Succeed())
	l.Expect(l.RotatePassword(fixture.StorageAccount)).To(Succeed())
	var changed []string
	for _, now := range l.Items() {
		if same, _ := ContainElement(now).Match(before); !same {
			changed = append(changed, now.Resource+" "+now.Name)
		}
	}
	l.Expect(changed).To(ConsistOf("vms outside", "permissions guest on a", "accounts "+fixture.StorageAccount))
	l.Expect(before).To(ContainElement(wire.Item{System: "vcenter", Resource: "folders", Name: "/DC0/vm/Namespaces", Fields: fields{}, Inert: true}))
}
