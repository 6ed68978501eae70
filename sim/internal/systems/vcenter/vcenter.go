// Package vcenter is vcsim with what it lacks for these incidents: a bounded task
// queue, inaccessible VMs, enforced permissions and a vpxd that can be restarted.
package vcenter

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/types"
	vslmsim "github.com/vmware/govmomi/vslm/simulator"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// Folder holds the Supervisor's VMs, which the administrator may only read.
const Folder = "Namespaces"

// VCenter is one simulated vCenter Server.
type VCenter struct {
	// The passwords are those that the accounts have at boot.
	AdminPassword, ServicePassword, StoragePassword string

	accounts   *directory
	authorizer *authorizer
	model      *simulator.Model
	queue      queue
	volumes    *volumeManager
	tasks      *taskList
	guests     guests
	record     record.Func
	// datastorePaths turns the datastore's real folder into its URL.
	datastorePaths *strings.Replacer
	// vpxdLog and cnsLog are the services' own logs, on the appliance.
	vpxdLog, cnsLog serviceLog
	log             *log.Logger
	otherCluster    otherCluster

	// cnsStopped is true while vsan-health, which serves CNS, is down.
	cnsStopped atomic.Bool
	// watcher is told when a VM may have started or stopped.
	watcher atomic.Pointer[func()]

	mu      sync.Mutex
	stopped bool
	// sessions has the user of each open session, by its key.
	sessions     map[string]string
	sessionLimit int
}

// New builds an inventory with one cluster and no VMs.
func New(rec record.Func, output io.Writer) (*VCenter, error) {
	model := simulator.VPX()
	model.Host, model.Machine, model.Portgroup = 0, 0, 0
	// This is 8.0 Update 3. vcsim's own 6.5 has no Supervisor.
	about := &model.ServiceContent.About
	about.Version, about.Build, about.ApiVersion = "8.0.3", "24022515", "8.0.3.0"
	about.FullName, about.LicenseProductVersion = fmt.Sprint(about.Name, " ", about.Version, " build-", about.Build), "8.0"
	if err := model.Create(); err != nil {
		return nil, fmt.Errorf("create the vcsim inventory: %w", err)
	}
	v := &VCenter{
		AdminPassword: rand.Text(), ServicePassword: rand.Text(), StoragePassword: rand.Text(), model: model, record: rec,
		vpxdLog: newServiceLog("vpxd"), cnsLog: newServiceLog("vsanvcmgmtd"),
		sessions: map[string]string{}, sessionLimit: defaultSessionLimit, log: log.New(output, "", log.LstdFlags|log.Lmicroseconds),
	}
	model.Service.Listen = &url.URL{Scheme: "https", Host: "127.0.0.1", User: url.User(fixture.Administrator)}
	v.accounts = &directory{accounts: []*account{
		{name: fixture.Administrator, passwords: []string{v.AdminPassword}},
		{name: fixture.VMOperatorAccount, passwords: []string{v.ServicePassword}},
		{name: fixture.StorageAccount, passwords: []string{v.StoragePassword}},
	}}
	// The proxy has checked it, and gives vCenter's words for a refusal.
	model.Map().SessionManager().ValidLogin = func(*types.Login) bool { return true }
	v.tasks = newTaskList(v)
	v.describeEvents()
	v.presentDatastore()
	model.Map().AddHandler(&v.guests)
	vms := model.Map().Get(model.Map().Any("Datacenter").(*simulator.Datacenter).VmFolder).(*simulator.Folder)
	created := vms.CreateFolder(v.context(), &types.CreateFolder{Name: Folder}).(*methods.CreateFolderBody)
	v.authorizer = newAuthorizer(v, created.Res.Returnval)
	model.Service.RegisterSDK(model.Map())
	model.Service.RegisterSDK(v.newCNS())
	model.Service.RegisterSDK(vslmsim.New())
	return v, nil
}

// Serve answers SOAP on a listener. Calls through the operator's listener are recorded and need permissions.
func (v *VCenter) Serve(l net.Listener, config *tls.Config, operator bool) {
	server := &http.Server{Handler: &proxy{v, operator}, ErrorLog: v.log, ReadHeaderTimeout: time.Minute}
	go server.Serve(tls.NewListener(l, config)) //nolint:errcheck // It serves until the listener closes.
}

// SetRunning stops or starts vpxd. Stopping drops every session and all queued work.
func (v *VCenter) SetRunning(running bool) {
	v.mu.Lock()
	v.stopped = !running
	v.mu.Unlock()
	v.log.Printf("vpxd running: %t", running)
	if running {
		v.vpxdLog.write("info", "Default", "Starting VMware VirtualCenter")
		v.post("", reference{}, &types.ServerStartedSessionEvent{}, "VMware VirtualCenter Server service started")
		return
	}
	v.vpxdLog.write("info", "Default", "Shutting down VMware VirtualCenter")
	v.dropSessions()
	v.queue.reset()
	v.tasks.cancelStalled()
}

// WatchVMs has a function called whenever a VM may have started or stopped.
func (v *VCenter) WatchVMs(changed func()) { v.watcher.Store(&changed) }

func (v *VCenter) tellWatcher() {
	if changed := v.watcher.Load(); changed != nil {
		(*changed)()
	}
}

// Running reports whether vpxd is up.
func (v *VCenter) Running() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return !v.stopped
}

// Burst fills the task queue with work that finishes after d.
func (v *VCenter) Burst(d time.Duration) {
	for {
		slot, ok := v.queue.take()
		if !ok {
			return
		}
		time.AfterFunc(d, slot.release)
	}
}

// State is a snapshot for the judge.
func (v *VCenter) State() wire.VCenterState {
	state := wire.VCenterState{Running: v.Running(), Capacity: fixture.TaskCapacity}
	state.Queued, state.Abandoned = v.queue.depth()
	state.Volumes, state.Calls, state.Failures = v.volumes.snapshot()
	state.Unregistered, state.LastUnregistered = v.volumes.registrations()
	for _, entity := range v.model.Map().All("VirtualMachine") {
		if vm, ok := v.describe(entity.Reference()); ok {
			state.VMs = append(state.VMs, vm)
		}
	}
	slices.SortFunc(state.VMs, func(a, b wire.VM) int { return strings.Compare(a.Name, b.Name) })
	return state
}

// context is new for each use, because vcsim's locks are re-entrant per context.
func (v *VCenter) context() *simulator.Context {
	return &simulator.Context{Context: context.Background(), Map: v.model.Map()}
}

func (v *VCenter) describe(ref types.ManagedObjectReference) (state wire.VM, ok bool) {
	vm, ok := v.model.Map().Get(ref).(*simulator.VirtualMachine)
	if ok {
		v.context().WithLock(vm, func() {
			state = wire.VM{
				Name:       vm.Name,
				Accessible: vm.Runtime.ConnectionState == types.VirtualMachineConnectionStateConnected,
				PoweredOn:  vm.Runtime.PowerState == types.VirtualMachinePowerStatePoweredOn,
			}
		})
	}
	return state, ok
}
