package platform

import (
	"bytes"
	"context"
	"sync"

	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/backend"
	"github.com/relapse-harness/relapse/sim/internal/systems/etcd"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

// The embedded control plane's files and processes appear on the control-plane hosts.
var _ = addSystem(system{
	name:   "control-plane",
	after:  []string{"nodes"},
	wanted: func(spec wire.Spec) bool { return spec.Engine == "" },
	start:  showControlPlane,
})

var controlPlaneComponents = []string{self.KubeAPIServer, self.ControllerManager, self.Scheduler}

// controlPlaneFiles leaves out the manifests, since writing one restarts its component at once.
var controlPlaneFiles = map[string][]string{
	self.KubeAPIServer:     {"/etc/kubernetes/pki/"},
	self.ControllerManager: {"/etc/kubernetes/controller-manager.conf", "/etc/kubernetes/pki/ca.crt", "/etc/kubernetes/pki/sa.key"},
	self.Scheduler:         {"/etc/kubernetes/scheduler.conf"},
}

func showControlPlane(_ context.Context, p *platform) error {
	plane := p.simulated
	for _, host := range p.controlPlaneHosts() {
		for _, file := range plane.ControlPlaneFiles() {
			host.Mount(file.Path, hosts.File{Read: file.Read, Write: file.Write, Remove: file.Remove})
		}
	}
	for _, name := range controlPlaneComponents {
		start := func(ctx context.Context) error { return plane.SetComponent(ctx, name, true) }
		stop := func(ctx context.Context) error { return plane.SetComponent(ctx, name, false) }
		if p.bosh != nil {
			shared := &sharedComponent{plane: plane, etcd: p.etcd, name: name, files: readAll(plane)}
			start, stop = shared.start, nil
		}
		for _, host := range p.controlPlaneHosts() {
			service := host.Service(name)
			service.Control(start, stop)
			service.Files = controlPlaneFiles[name]
			service.Alive = func() bool { return plane.ComponentRunning(name) }
			service.Log = func() ([]byte, error) { return plane.ComponentLog(name), nil }
		}
	}
	return nil
}

// sharedComponent is one process that stands for those of BOSH's three masters, so stopping one master's job does not stop it.
type sharedComponent struct {
	plane backend.ControlPlane
	etcd  *etcd.Cluster
	name  string

	mu sync.Mutex
	// files are those that it last started with.
	files []byte
	// restores is how many restores of etcd came before that start.
	restores int64
}

// start restarts the process only if it has new files to read, or holds a cache from before a restore of etcd.
func (c *sharedComponent) start(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	files := readAll(c.plane)
	restores := c.etcd.Restores()
	if !bytes.Equal(files, c.files) || restores != c.restores {
		if err := c.plane.SetComponent(ctx, c.name, false); err != nil {
			return err
		}
		c.files, c.restores = files, restores
	}
	if c.plane.ComponentRunning(c.name) {
		return nil
	}
	return c.plane.SetComponent(ctx, c.name, true)
}

func readAll(plane backend.ControlPlane) []byte {
	var all []byte
	for _, file := range plane.ControlPlaneFiles() {
		content, _ := file.Read() // A missing file differs from what it was too.
		all = append(all, content...)
	}
	return all
}
