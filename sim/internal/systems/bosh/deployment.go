// Package bosh simulates a BOSH director and the VMs of one TKGI cluster.
package bosh

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/tailbuf"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/site"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
	"github.com/relapse-harness/relapse/sim/internal/systems/etcd"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

const etcdConfig = etcd.JobConfig + "/"

// Config is what the deployment's jobs really control.
type Config struct {
	Site  site.Site
	Fleet *hosts.Fleet
	Etcd  *etcd.Cluster
	// EtcdLog reads a member's log.
	EtcdLog func(member int) hosts.File
	// EtcdHealth is the post-start script's probe.
	EtcdHealth func(ctx context.Context, member int) error
	// ControllerLog is that of controller-manager.
	ControllerLog hosts.File
	Workers       int
	// WorkerAddress is that of the worker's node.
	WorkerAddress func(worker int) string
	Kubelet       func(ctx context.Context, worker int, running bool) error
	// PowerOn, if set, gives a worker's node a machine that runs.
	PowerOn    func(worker int) error
	KubeletLog func(worker int) hosts.File
	Kube       client.WithWatch
	// Addon is what the errand applies.
	Addon fixture.DNSAddon
	Log   io.Writer
}

// Deployment is the director's view of the cluster.
type Deployment struct {
	Config
	Name               string
	Masters, WorkerVMs []*Instance
	// Hurried shortens the deadline of the harness's next errand. It is for an errand that is meant to fail.
	Hurried atomic.Bool
	// Render, if set, writes the files of a master's other jobs on a new VM.
	Render func(master int) error
	ctx    context.Context

	mu       sync.Mutex
	tasks    []*task
	settings Settings
	// held is true while a failed start-up waits to go on.
	held bool
}

// Settings are the operator's choices that add-ons depend on.
type Settings struct {
	ExternalHostname string
	PostDeploy       bool
}

// MemberName is the id of master/N, which its etcd member is named after.
func MemberName(seed int64, index int) string { return site.UUID(seed, "master/"+strconv.Itoa(index)) }

// New adds the director, the masters and the workers to the fleet. Tasks run until ctx ends.
func New(ctx context.Context, config Config) *Deployment {
	d := &Deployment{
		Config: config, ctx: ctx, Name: "service-instance_" + site.UUID(config.Site.Seed, "deployment"),
		settings: Settings{ExternalHostname: config.Site.Name("prod-k8s") + ".example.com", PostDeploy: true},
	}
	config.Fleet.Add("director", format.RoleDirector, "10.0.1.5").Command("bosh", d.cli)
	for i, member := range config.Etcd.Members {
		d.Masters = append(d.Masters, d.addMaster(i, member))
	}
	for i := range config.Workers {
		d.WorkerVMs = append(d.WorkerVMs, d.addWorker(i))
	}
	return d
}

func (d *Deployment) addMaster(index int, member *etcd.Member) *Instance {
	in := d.add(format.RoleMaster, index, member.IP,
		"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "ncp", "bosh-dns")
	in.Aliases = append(in.Aliases, member.Hostname)
	job := in.Job("etcd")
	job.Alive, job.Files = member.Running, []string{etcdConfig}
	job.Start = func(ctx context.Context) error {
		if err := member.Start(); err != nil {
			return err
		}
		member.AwaitQuorum(ctx)
		return nil
	}
	job.Stop = func(context.Context) error {
		member.Stop()
		return nil
	}
	for _, name := range []string{"etcd.crt", "etcd.key", etcd.CAFile, etcd.SettingsFile} {
		in.Mount(etcdConfig+name, hosts.Backed(filepath.Join(member.ConfigDir(), name)))
	}
	in.Files.Attach(hosts.PersistentDisk, shell.Disk(member.Disk()))
	_ = in.Files.Chmod(hosts.PersistentDisk, 0o755) // Only the data directory on it is private. A lab has no such disk.
	in.mountLog("etcd", d.EtcdLog(index))
	in.mountLog("kube-controller-manager", d.ControllerLog)
	in.Command("/var/vcap/jobs/etcd/bin/post-start", func(ctx context.Context, _ *hosts.Call) error { return d.EtcdHealth(ctx, index) })
	return in
}

func (d *Deployment) addWorker(index int) *Instance {
	in := d.add(format.RoleWorker, index, d.WorkerAddress(index),
		"kubelet", "containerd", "kube-proxy", "nsx-node-agent", "nsx-kube-proxy", "ovs-vswitchd", "ovsdb-server", "bosh-dns")
	in.Job("kubelet").Control(
		func(ctx context.Context) error { return d.Kubelet(ctx, index, true) },
		func(ctx context.Context) error { return d.Kubelet(ctx, index, false) })
	in.mountLog("kubelet", d.KubeletLog(index))
	return in
}

func (d *Deployment) add(role format.Role, index int, ip string, jobs ...string) *Instance {
	name := fmt.Sprintf("%s/%d", role, index)
	in := &Instance{Group: string(role), Index: index, ID: site.UUID(d.Site.Seed, name)}
	in.Host = d.Fleet.Add(name, role, ip, in.Group+"/"+in.ID)
	in.User, in.Settle = "vcap", in.settle
	for _, job := range jobs {
		in.Service(job).NoUnit = true
		in.Jobs = append(in.Jobs, &Job{Service: in.Service(job)})
		_ = in.Files.Mkdir("/var/vcap/jobs/" + job) // Nothing is in the way yet.
	}
	in.Absent, in.Exact = []string{"kubeadm"}, []string{"/etc/kubernetes", "/var/lib/etcd"}
	in.Command("/var/vcap/bosh/bin/monit", in.monit)
	in.Mount("/var/vcap/instance/id", hosts.Text(in.ID))
	return in
}

// LogDirectory has a folder for each job's logs.
const LogDirectory = "/var/vcap/sys/log"

func (in *Instance) mountLog(job string, log hosts.File) {
	if log.Read != nil {
		in.Job(job).Log = log.Read
		in.Mount(fmt.Sprintf("%s/%[2]s/%[2]s.stderr.log", LogDirectory, job), log)
	}
}

// Settings returns the present settings.
func (d *Deployment) Settings() Settings {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.settings
}

// Configure replaces the settings.
func (d *Deployment) Configure(s Settings) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.settings = s
}

// firstTask makes task numbers look like those of a director that has been in use.
const firstTask = 101

type task struct {
	id          int
	description string
	log         *tailbuf.Buffer
	out         io.Writer
	began       time.Time
	// over closes once it has ended.
	over chan struct{}
	// These are guarded by Deployment.mu.
	state, result string
	ended         time.Time
}

func (t *task) say(format string, args ...any) {
	fmt.Fprintf(t.out, "Task %d | %s | %s\n", t.id, time.Now().UTC().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}

// run does work as a task. It goes on if its caller leaves.
func (d *Deployment) run(description string, watcher io.Writer, work func(*task) error) error {
	d.mu.Lock()
	t := &task{id: firstTask + len(d.tasks), description: description, state: "processing", began: time.Now(), log: tailbuf.New(16 << 10)}
	t.over = make(chan struct{})
	defer close(t.over)
	t.out = io.MultiWriter(t.log, d.Log, watcher)
	d.tasks = append(d.tasks, t)
	d.mu.Unlock()
	fmt.Fprintf(t.out, "Task %d\n\n", t.id)
	state := "done"
	err := work(t)
	if err != nil {
		state = "error"
		t.say("Error: %v", err)
	}
	fmt.Fprintf(t.out, "\nTask %d %s\n", t.id, state)
	d.mu.Lock()
	defer d.mu.Unlock()
	t.state, t.ended = state, time.Now()
	if err != nil {
		t.result = err.Error()
		return hosts.Exit(1)
	}
	return nil
}
