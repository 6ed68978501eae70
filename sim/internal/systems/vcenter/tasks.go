package vcenter

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
)

// failureSpacing is the least time between two failures in the task list. vcsim remembers 1,000 tasks, and a flood
// would push the queued ones out within seconds. vpxd's log has every failure.
const failureSpacing = 200 * time.Millisecond

// taskList adds to vcsim's list of tasks those that never got to run.
type taskList struct {
	*simulator.TaskManager
	vcenter *VCenter

	// listMu orders additions to vcsim's two lists, which drop their oldest task even if it is still queued.
	listMu sync.Mutex
	added  int
	// queued has each such task with the value of added when it was last put in the history.
	queued map[*simulator.Task]int

	mu          sync.Mutex
	count       int
	lastFailure time.Time
	stalled     []*simulator.Task
	finished    []reference
}

func newTaskList(v *VCenter) *taskList {
	registry := v.model.Map()
	l := &taskList{TaskManager: registry.Get(*v.model.ServiceContent.TaskManager).(*simulator.TaskManager), vcenter: v}
	l.queued = map[*simulator.Task]int{}
	// It has the manager's reference, so it takes the manager's place among the handlers.
	registry.AddHandler(l)
	return l
}

// hide keeps out of the list a CNS task that would pass for a success, since its fault is inside its result.
func hide(task *simulator.Task) { task.Info.Reason = &types.TaskReasonSystem{} }

// PutObject is called by vcsim for each new object.
func (l *taskList) PutObject(ctx *simulator.Context, object mo.Reference) {
	task, ok := object.(*simulator.Task)
	if !ok {
		return
	}
	reason, listed := task.Info.Reason.(*types.TaskReasonUser)
	if !listed {
		return
	}
	if reason.UserName == "vcsim" {
		reason.UserName = "" // govc leaves out such a task, unless sign gives it its user.
	}
	l.listMu.Lock()
	defer l.listMu.Unlock()
	l.add(ctx, task)
	if reason.UserName == cnsUser && task.Info.State == types.TaskInfoStateQueued {
		l.queued[task] = l.added
	}
	l.keepQueued(ctx)
}

func (l *taskList) add(ctx *simulator.Context, task *simulator.Task) {
	l.added++
	l.TaskManager.PutObject(ctx, task)
}

// keepQueued brings back the queued tasks that vcsim has dropped, as vCenter lists a task until it has ended.
func (l *taskList) keepQueued(ctx *simulator.Context) {
	const history, recent = 1001, 200
	if len(l.queued) == 0 {
		return
	}
	isQueued := map[reference]bool{}
	var queued []reference
	for task, added := range l.queued {
		if l.added-added >= history {
			l.add(ctx, task)
			l.queued[task] = l.added
		}
		isQueued[task.Self], queued = true, append(queued, task.Self)
	}
	slices.SortFunc(queued, func(a, b reference) int { return strings.Compare(a.Value, b.Value) })
	l.Lock()
	defer l.Unlock()
	others := slices.DeleteFunc(slices.Clone(l.RecentTask), func(task reference) bool { return isQueued[task] })
	others = others[max(0, len(others)+len(queued)-recent):]
	ctx.Update(l.TaskManager, []types.PropertyChange{{Name: "recentTask", Val: append(queued, others...)}})
}

// startedTask finds the task in the answer to a call.
var startedTask = regexp.MustCompile(`<returnval type="Task">([\w-]+)<`)

// sign gives the task that a call has started its user and the name of its target. vcsim knows neither.
func (l *taskList) sign(answer []byte, user, target string) {
	started := startedTask.FindSubmatch(answer)
	if started == nil {
		return
	}
	if task, ok := l.vcenter.model.Map().Get(reference{Type: "Task", Value: string(started[1])}).(*simulator.Task); ok {
		l.vcenter.model.Map().AtomicUpdate(l.vcenter.context(), task, []types.PropertyChange{
			{Name: "info.entityName", Val: target}, {Name: "info.reason", Val: &types.TaskReasonUser{UserName: shownAs(user)}},
		})
	}
}

// cnsUser starts the tasks that CNS asks of vpxd.
const cnsUser = "com.vmware.vsan.health"

func (l *taskList) newTask(method string, target reference) *simulator.Task {
	l.count++
	task := simulator.CreateTask(target, strings.TrimSuffix(method, "_Task")+"Task", nil)
	task.Self = reference{Type: "Task", Value: fmt.Sprintf("task-9%07d", l.count)}
	task.Info.Task, task.Info.Key, task.Info.EntityName = task.Self, task.Self.Value, l.vcenter.nameOf(target)
	task.Info.Reason = &types.TaskReasonUser{UserName: cnsUser}
	return task
}

func (l *taskList) logFailure(method string, target reference, message string) {
	l.vcenter.vpxdLog.write("error", "vpxLro", fmt.Sprintf("[VpxLRO] -- ERROR %s -- %s: %s", target.Value, method, message))
}

// stall lists an operation that holds its slot for good.
func (l *taskList) stall(method string, target reference) {
	l.logFailure(method, target, invalidState)
	l.mu.Lock()
	defer l.mu.Unlock()
	task := l.newTask(method, target)
	l.stalled = append(l.stalled, task)
	l.vcenter.model.Map().Put(task)
}

// fail lists an operation that was refused.
func (l *taskList) fail(method string, target reference, fault *types.LocalizedMethodFault) {
	l.logFailure(method, target, fault.LocalizedMessage)
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if now.Sub(l.lastFailure) < failureSpacing {
		return
	}
	l.lastFailure = now
	task := l.newTask(method, target)
	task.Info.State, task.Info.Error = types.TaskInfoStateError, fault
	task.Info.StartTime, task.Info.CompleteTime = &now, &now
	l.vcenter.model.Map().Put(task)
	l.retire(task)
}

// retire lets a task be forgotten once vcsim's history no longer refers to it.
func (l *taskList) retire(task *simulator.Task) {
	l.finished = append(l.finished, task.Self)
	if len(l.finished) > keptTasks {
		l.vcenter.model.Map().Remove(l.vcenter.context(), l.finished[0])
		l.finished = l.finished[1:]
	}
}

// cancelStalled ends the queued tasks, as a restart of vpxd does.
func (l *taskList) cancelStalled() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, task := range l.stalled {
		l.vcenter.model.Map().AtomicUpdate(l.vcenter.context(), task, []types.PropertyChange{
			{Name: "info.completeTime", Val: time.Now()},
			{Name: "info.state", Val: types.TaskInfoStateError},
			{Name: "info.error", Val: *failure(&types.RequestCanceled{}, "The task was canceled because vCenter Server restarted.")},
		})
		l.retire(task)
	}
	l.stalled = nil
	l.listMu.Lock()
	defer l.listMu.Unlock()
	clear(l.queued)
}
