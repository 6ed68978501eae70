package platform

import (
	"context"
	"fmt"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

// This system has no state. It lets the judge see and restart the processes of the others.
var _ = addSystem(system{name: "processes", after: []string{"ssh"}, start: func(_ context.Context, p *platform) error {
	wire.Processes.Handle(p.server, p.processes)
	wire.Restart.Handle(p.server, p.restart)
	wire.RotateLogs.Handle(p.server, p.rotateLogs)
	wire.HostJobs.Handle(p.server, func(context.Context, wire.None) ([]*wire.HostJob, error) { return p.fleet.Jobs(), nil })
	return nil
}})

func (p *platform) processes(ctx context.Context, _ wire.None) (processes []wire.HostProcess, _ error) {
	for _, host := range p.fleet.Hosts() {
		if host.Real != nil {
			own, err := host.Real.Processes(ctx, host.Name)
			if err != nil {
				return nil, err
			}
			processes = append(processes, own...)
		}
		for _, service := range host.Services() {
			if len(service.Files) > 0 && service.Status() == hosts.Running {
				processes = append(processes, wire.HostProcess{Host: host.Name, Name: service.Name, Files: service.Files})
			}
		}
	}
	return processes, nil
}

func (p *platform) restart(ctx context.Context, process wire.HostProcess) (wire.Restarted, error) {
	host, found := p.fleet.Find(process.Host)
	if found && host.Real != nil {
		return host.Real.Restart(ctx, process.Name)
	}
	if !found || host.FindService(process.Name) == nil {
		return wire.Restarted{}, fmt.Errorf("%s has no process %s", process.Host, process.Name)
	}
	return wire.RestartedWith(host.FindService(process.Name).Apply(ctx, "restart")), nil
}

func (p *platform) rotateLogs(context.Context, wire.None) (wire.None, error) {
	for _, host := range p.fleet.Hosts() {
		if err := host.RotateLogs(); err != nil {
			return wire.None{}, fmt.Errorf("rotate the logs of %s: %w", host.Name, err)
		}
	}
	return wire.None{}, p.cluster.RotateLogs()
}
