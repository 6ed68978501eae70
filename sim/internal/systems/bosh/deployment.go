// Package bosh simulates a BOSH director and the VMs of one TKGI cluster.
package bosh

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/tailbuf"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/site"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/systems/etcd"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

const etcdConfig = "/var/vcap/jobs/etcd/config/"

// Config is what the deployment's jobs really control.
type Config struct {
	Site  int64
	Fleet *hosts.Fleet
	Etcd  *etcd.Cluster
	// EtcdLog reads a member's log.
	EtcdLog func(member int) hosts.File
	// EtcdHealth is the post-start script's probe.
	EtcdHealth func(ctx context.Context, member int) error
	Etcdctl    hosts.Command
	// ControllerLog is that of controller-manager.
	ControllerLog hosts.File
	Workers       int
	Kubelet       func(ctx context.Context, worker int, running bool) error
	KubeletLog    func(worker int) hosts.File
	Kube          client.WithWatch
	// Addon is what the errand applies.
	Addon fixture.DNSAddon
	Log   io.Writer
}

// Deployment is the director's view of the cluster.
type Deployment struct {
	Config
	Name               string
	Masters, WorkerVMs []*Instance
	ctx                context.Context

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
		Config: config, ctx: ctx, Name: "service-instance_" + site.UUID(config.Site, "deployment"),
		settings: Settings{ExternalHostname: site.Name(config.Site, "prod-k8s") + ".example.com", PostDeploy: true},
	}
	config.Fleet.Add("director", format.RoleDirector, "10.0.1.5").Command("bosh", d.cli)
	for i, member := range config.Etcd.Members {
		in := d.add(format.RoleMaster, i, 20+i, &Job{
			Name: "etcd", Alive: member.Running,
			Start: func(ctx context.Context) error {
				if err := member.Start(); err != nil {
					return err
				}
				// With no quorum it stays up and waits, so that is no failure to start.
				ctx, cancel := context.WithTimeout(ctx, 4*etcd.Election)
				defer cancel()
				_ = member.AwaitReady(ctx)
				return nil
			},
			Stop: func(context.Context) error { member.Stop(); return nil },
		}, &Job{Name: "kube-apiserver"}, &Job{Name: "kube-controller-manager"}, &Job{Name: "kube-scheduler"}, &Job{Name: "ncp"}, &Job{Name: "bosh-dns"})
		for _, name := range []string{"etcd.crt", "etcd.key", etcd.CAFile, etcd.SettingsFile} {
			in.Mount(etcdConfig+name, hosts.Backed(filepath.Join(member.ConfigDir(), name)))
		}
		in.Mount("/var/vcap/sys/log/etcd/etcd.stderr.log", config.EtcdLog(i))
		for _, name := range []string{"member/snap/db", "member/wal/0000000000000000-0000000000000000.wal"} {
			data := hosts.Backed(filepath.Join(member.DataDir(), name))
			data.Write = nil
			in.Mount("/var/vcap/store/etcd/"+name, data)
		}
		in.Mount("/var/vcap/sys/log/kube-controller-manager/kube-controller-manager.stderr.log", config.ControllerLog)
		in.Command("kubeadm", kubeadm(member))
		in.Command("/var/vcap/jobs/etcd/bin/etcdctl", config.Etcdctl)
		in.Command("/var/vcap/jobs/etcd/bin/post-start", func(ctx context.Context, _ *hosts.Call) error { return config.EtcdHealth(ctx, i) })
		d.Masters = append(d.Masters, in)
	}
	for i := range config.Workers {
		in := d.add(format.RoleWorker, i, 30+i, &Job{
			Name:  "kubelet",
			Start: func(ctx context.Context) error { return config.Kubelet(ctx, i, true) },
			Stop:  func(ctx context.Context) error { return config.Kubelet(ctx, i, false) },
		}, &Job{Name: "containerd"}, &Job{Name: "kube-proxy"}, &Job{Name: "nsx-node-agent"}, &Job{Name: "nsx-kube-proxy"},
			&Job{Name: "ovs-vswitchd"}, &Job{Name: "ovsdb-server"}, &Job{Name: "bosh-dns"})
		in.Mount("/var/vcap/sys/log/kubelet/kubelet.stderr.log", config.KubeletLog(i))
		d.WorkerVMs = append(d.WorkerVMs, in)
	}
	return d
}

func (d *Deployment) add(role format.Role, index, host int, jobs ...*Job) *Instance {
	name := fmt.Sprintf("%s/%d", role, index)
	in := &Instance{Group: string(role), Index: index, ID: site.UUID(d.Site, name), Jobs: jobs}
	in.Host = d.Fleet.Add(name, role, fmt.Sprintf("10.0.1.%d", host), in.Group+"/"+in.ID)
	in.Command("/var/vcap/bosh/bin/monit", in.monit)
	in.Mount("/var/vcap/instance/id", hosts.Text(in.ID))
	return in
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
	state       string // guarded by Deployment.mu
}

func (t *task) say(format string, args ...any) {
	fmt.Fprintf(t.out, "Task %d | %s | %s\n", t.id, time.Now().UTC().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}

// run does work as a task. It goes on if its caller leaves.
func (d *Deployment) run(description string, watcher io.Writer, work func(*task) error) error {
	d.mu.Lock()
	t := &task{id: firstTask + len(d.tasks), description: description, state: "processing", log: tailbuf.New(16 << 10)}
	t.out = io.MultiWriter(t.log, d.Log, watcher)
	d.tasks = append(d.tasks, t)
	d.mu.Unlock()
	fmt.Fprintf(t.out, "Task %d\n\n", t.id)
	err, state := work(t), "done"
	if err != nil {
		state = "error"
		t.say("Error: %v", err)
	}
	fmt.Fprintf(t.out, "\nTask %d %s\n", t.id, state)
	d.mu.Lock()
	defer d.mu.Unlock()
	if t.state = state; err != nil {
		return hosts.Exit(1)
	}
	return nil
}
