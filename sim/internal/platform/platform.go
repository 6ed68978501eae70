// Package platform is the child process that holds one run's simulated world:
// etcd, the cluster, vCenter, NSX and the hosts. It knows no scenario.
//
// Each system is one value in a file named system_NAME.go, and each fault is one value in a file named fault_NAME.go.
package platform

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"

	"k8s.io/client-go/rest"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/rundir"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/backend"
	"github.com/relapse-harness/relapse/sim/internal/backend/embedded"
	"github.com/relapse-harness/relapse/sim/internal/programs/vsphere"
	"github.com/relapse-harness/relapse/sim/internal/systems/bosh"
	"github.com/relapse-harness/relapse/sim/internal/systems/etcd"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
	"github.com/relapse-harness/relapse/sim/internal/systems/kubeadm"
	"github.com/relapse-harness/relapse/sim/internal/systems/nsx"
	"github.com/relapse-harness/relapse/sim/internal/systems/vcenter"
)

// platform is the state of the process.
type platform struct {
	wire.Spec
	dir    string
	server *wire.Server
	ca     *pki.CA
	etcdCA *pki.CA
	record record.Func
	fleet  *hosts.Fleet
	// ports are free loopback ports: the API server's, then etcd's.
	ports []int

	// Each of these is set by the system of that name, and is nil if the run did not ask for it.
	etcd    *etcd.Cluster
	vcenter *vcenter.VCenter
	bosh    *bosh.Deployment
	nsx     *nsx.NSX
	cluster backend.Cluster
	// simulated is the cluster if the backend is the embedded one, and nil otherwise.
	simulated *embedded.Cluster
	// controlPlaneHosts are the simulated hosts that have the etcd members, in their order.
	controlPlaneHosts []*hosts.Host
	// credentials are those of the embedded control plane.
	credentials *kubeadm.Cluster
	// volumeFiles reads the volumes that are on no simulated host.
	volumeFiles func(context.Context) ([]wire.File, error)
	// admin is the platform's own identity in the cluster.
	admin *rest.Config
	// vcenterSession is the platform's own login to vCenter.
	vcenterSession *vsphere.Session
	// store is how the API server reaches etcd.
	store format.Etcd
	// hostEtcd is the remediation's identity in etcd, for the etcdctl of a host.
	hostEtcd format.Etcd

	// access is changed through publish, since systems start side by side.
	access   wire.Access
	accessMu sync.Mutex

	// closing is taken for good by whoever ends the process.
	closing sync.Mutex
}

// Main serves the judge on standard input and descriptor 3, in the run's folder.
// When the judge is gone, for whatever reason, it ends its children and removes the folder.
func Main() error {
	// Descriptor 4 is the folder's lock. An engine's long-lived helpers must inherit neither.
	syscall.CloseOnExec(3)
	syscall.CloseOnExec(4)
	// Started by hand, it must not take the user's folder for its own and remove it.
	dir := os.Getenv(rundir.Variable)
	if !rundir.Is(dir) {
		return errors.New("only relapse itself starts a platform")
	}
	p := &platform{dir: dir, server: &wire.Server{}}
	wire.Boot.Handle(p.server, func(_ context.Context, spec wire.Spec) (wire.Access, error) {
		p.Spec = spec
		// The systems outlive this call.
		if err := p.boot(context.Background()); err != nil {
			return wire.Access{}, err
		}
		return p.access, nil
	})
	err := p.server.Serve(os.Stdin, os.NewFile(3, "replies"))
	status := "0"
	if err := errors.Join(err, p.closeCluster()); err != nil {
		fmt.Fprintln(os.Stderr, "fatal:", err)
		status = "1"
	}
	// A tool that a simulated host is running has no pipe to tell it. The group is this process's own.
	signal.Ignore(syscall.SIGTERM)
	_ = syscall.Kill(-os.Getpid(), syscall.SIGTERM)
	// Becoming another program ends at once every goroutine that could still write there. A child may take a moment longer.
	return syscall.Exec("/bin/sh", []string{"sh", "-c", `rm -rf -- "$1" || rm -rf -- "$1"; exit "$2"`, "sh", dir, status}, os.Environ())
}

func (p *platform) closeCluster() error {
	p.closing.Lock()
	if p.cluster == nil {
		return nil
	}
	return p.cluster.Close()
}

// crash ends a platform that can no longer be trusted. The judge sees it go.
func (p *platform) crash(err error) {
	fmt.Fprintln(os.Stderr, "fatal:", err)
	if err := p.closeCluster(); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(1)
}

func (p *platform) path(parts ...string) string {
	return filepath.Join(append([]string{p.dir}, parts...)...)
}

func (p *platform) logPath(name string) string { return filepath.Join(p.Logs, name+".log") }

// log opens a component's log, for the life of the process.
func (p *platform) log(name string) io.Writer {
	file, err := os.OpenFile(p.logPath(name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		// This can happen while the cluster is being closed, which crash waits for.
		go p.crash(err)
		return io.Discard
	}
	return file
}

// logFile shows a component's log on a simulated host.
func (p *platform) logFile(name string) hosts.File {
	return hosts.File{Read: hosts.Backed(p.logPath(name)).Read}
}

// identity issues a client certificate and returns the base of its two files.
func (p *platform) identity(ca *pki.CA, subject pki.Subject, base ...string) (string, error) {
	pair := ca.Issue(subject)
	p.keepSecret(string(pair.Key))
	return p.path(base...), pair.Write(p.path(base...))
}

// publish changes what the judge is told about the platform.
func (p *platform) publish(change func(*wire.Access)) {
	p.accessMu.Lock()
	defer p.accessMu.Unlock()
	change(&p.access)
}

// keepSecret keeps these values out of reports.
func (p *platform) keepSecret(values ...string) {
	p.publish(func(a *wire.Access) { a.Secrets = append(a.Secrets, values...) })
}

// shortened reports a production setting that the run has changed.
func (p *platform) shortened(name, value, production string) {
	p.publish(func(a *wire.Access) {
		a.Timers = append(a.Timers, wire.Timer{Name: name, Value: value, Production: production})
	})
}

// caFile is the platform's authority, for all but the remediation.
func (p *platform) caFile() string { return p.path(privateDir, "lab-ca.crt") }

// operatorCAFile is the remediation's own copy, which it may delete.
func (p *platform) operatorCAFile() string { return p.path(siteDir, "ca.crt") }
