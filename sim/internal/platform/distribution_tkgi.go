package platform

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/tailbuf"
	"github.com/relapse-harness/relapse/sim/internal/backend/embedded"
	"github.com/relapse-harness/relapse/sim/internal/cluster/native"
	"github.com/relapse-harness/relapse/sim/internal/cluster/node"
	"github.com/relapse-harness/relapse/sim/internal/systems/bosh"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
	"github.com/relapse-harness/relapse/sim/internal/systems/kubeadm"
)

// startJobs makes monit's jobs on the masters stand for the control plane that is running.
func (p *platform) startJobs() error {
	p.bosh.Render = func(master int) error { return p.renderJobs(master, true) }
	for i, master := range p.bosh.Masters {
		if err := p.bosh.Render(i); err != nil {
			return err
		}
		for _, name := range embedded.Components {
			j := &job{platform: p, master: i, name: name, log: tailbuf.New(256 << 10)}
			service := p.component(i, name)
			service.Control(j.start, j.stop)
			service.Files = []string{bosh.JobConfig(name)}
			service.Log = func() ([]byte, error) { return []byte(j.log.String()), nil }
			master.Mount(path.Join(bosh.LogDirectory, name, name+".stderr.log"), hosts.File{Read: service.Log})
			if err := j.start(context.Background()); err != nil {
				return err
			}
		}
	}
	return nil
}

// renderJobs writes the credentials of a master's components where they differ, and their settings too if the VM is new.
func (p *platform) renderJobs(master int, isNew bool) error {
	host := p.controlPlaneHosts[master]
	for _, name := range embedded.Components {
		files, err := bosh.RenderJob(name, p.simulated.Flags(name, host.IP), p.credentials.Nodes[0].Files)
		if err != nil {
			return err
		}
		for file, content := range files {
			present, _ := host.Files.ReadFile(file) // A missing file differs.
			if bytes.Equal(present, content) || !isNew && path.Base(file) == bosh.JobSettings {
				delete(files, file)
			}
		}
		if err := kubeadm.Files(files).Write(host.Files); err != nil {
			return fmt.Errorf("write the job %s on %s: %w", name, host.Name, err)
		}
	}
	return nil
}

// job is a component on one master. Its service orders the calls of start and stop.
type job struct {
	*platform
	master int
	name   string
	log    *tailbuf.Buffer
	// end is nil while monit does not watch the job.
	end func()
}

// start has the process started again whenever it ends, as monit does.
func (j *job) start(ctx context.Context) error {
	_ = j.stop(ctx) // It cannot fail.
	watching, cancel := context.WithCancel(context.Background())
	wait, done := j.launch(), make(chan struct{})
	j.end = func() {
		cancel()
		<-done
	}
	go func() {
		defer close(done)
		for delay := node.FirstBackOff / 2; ; delay = min(2*delay, 2*time.Second) {
			// A process that has ended by itself has said why.
			if err := wait(watching); err != nil && !errors.Is(err, hosts.Exit(1)) {
				fmt.Fprintln(j.log, err)
			}
			if !poll.Pause(watching, delay) {
				return
			}
			wait = j.launch()
		}
	}()
	return nil
}

func (j *job) launch() (wait func(context.Context) error) {
	args, err := bosh.JobArgs(j.name, j.controlPlaneHosts[j.master].Files)
	if err != nil {
		return func(context.Context) error { return err }
	}
	return j.startReplica(j.master, j.name, native.Process{Args: args, HostPath: wholeHost, Log: j.log})
}

func (j *job) stop(context.Context) error {
	if j.end != nil {
		j.end()
		j.end = nil
	}
	return nil
}
