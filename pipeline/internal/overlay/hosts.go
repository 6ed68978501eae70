package overlay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

func restart(host format.Host, job, reason string) plan.Step {
	return plan.Step{Name: "restart " + job + " on " + host.Name, Reason: reason, Run: func(ctx context.Context) error { return access.RestartJob(ctx, host, job) }}
}

func (in *inspection) agents(ctx context.Context) (found []plan.Diagnosis, err error) {
	const job = "nsx-node-agent"
	for _, worker := range in.HostsOf(format.RoleWorker) {
		kubelet, kubeletErr := access.JobState(ctx, worker, "kubelet")
		agent, agentErr := access.JobState(ctx, worker, job)
		if err := errors.Join(kubeletErr, agentErr); err != nil {
			return nil, err
		}
		// A worker that is stopped as a whole is not this fault.
		if agent != "running" && kubelet == "running" {
			found = append(found, plan.Repair(format.NodeAgentDown, worker.Name, fmt.Sprintf("monit has %s as %q", job, agent), nil, restart(worker, job, "it wires up each new pod")))
		}
	}
	return found, nil
}

func (in *inspection) ncp(ctx context.Context) ([]plan.Diagnosis, error) {
	for _, master := range in.HostsOf(format.RoleMaster) {
		last, err := access.Run(ctx, master, "sudo tail -n 1 /var/vcap/sys/log/ncp/ncp.stdout.log")
		if err != nil {
			return nil, err
		}
		if strings.Contains(strings.ToLower(last), "failed to connect") {
			return one(plan.Repair(format.NCPDisconnected, "ncp", fmt.Sprintf("the manager answers, but NCP on %s last logged: %s", master.Name, strings.TrimSpace(last)), nil,
				restart(master, "ncp", "it then connects again")))
		}
	}
	return nil, nil
}

// interfaceOn finds the address of the interface on a netstack. The columns are matched from the right, as a port group's name can hold spaces.
func interfaceOn(ctx context.Context, host format.Host, netstack string) (string, error) {
	table, err := access.Run(ctx, host, "esxcfg-vmknic -l")
	if row := regexp.MustCompile(`(?m)IPv4 +(\S+) .* ` + netstack + `\s*$`).FindStringSubmatch(table); row != nil {
		return row[1], err
	}
	return "", err
}

// runningWorkers is false while the workers are shut down, when no hyperbus channel is up either.
func (in *inspection) runningWorkers(ctx context.Context) (bool, error) {
	for _, worker := range in.HostsOf(format.RoleWorker) {
		if state, err := access.JobState(ctx, worker, "kubelet"); err != nil || state != "running" {
			return false, err
		}
	}
	return true, nil
}

func (in *inspection) hyperbus(ctx context.Context) (found []plan.Diagnosis, err error) {
	up, err := in.runningWorkers(ctx)
	if err != nil {
		return nil, err
	}
	for _, host := range in.HostsOf(format.RoleESXi) {
		address, addressErr := interfaceOn(ctx, host, "hyperbus")
		channels, channelsErr := access.Run(ctx, host, "nsxcli -c get hyperbus connection info")
		switch err := errors.Join(addressErr, channelsErr); {
		case err != nil:
			return nil, err
		case address == "":
			found = append(found, plan.Escalate(format.HyperbusMissing, host.Name, "esxcfg-vmknic -l lists no hyperbus interface", "evacuate the host and prepare it for NSX again"))
		case up && strings.Contains(channels, "COMMUNICATION_ERROR"):
			found = append(found, plan.Repair(format.HyperbusUnhealthy, host.Name, "a hyperbus connection has COMMUNICATION_ERROR", nil, plan.Step{
				Name: "restart nsx-cfgagent on " + host.Name, Reason: "that opens the channel again", Disruptive: true,
				Run: func(ctx context.Context) error {
					_, err := access.Run(ctx, host, "/etc/init.d/nsx-cfgagent restart")
					return err
				},
			}))
		}
	}
	return found, nil
}

// path sends a full frame from each host to the next. No setting reveals a physical switch's MTU.
func (in *inspection) path(ctx context.Context) ([]plan.Diagnosis, error) {
	hosts := in.HostsOf(format.RoleESXi)
	for i, host := range hosts {
		next := hosts[(i+1)%len(hosts)]
		to, err := interfaceOn(ctx, next, "vxlan")
		if err != nil || to == "" {
			return nil, cmp.Or(err, fmt.Errorf("%s has no tunnel endpoint", next.Name))
		}
		ping := "vmkping ++netstack=vxlan " + to + " -d -s "
		large, err := access.Run(ctx, host, ping+"1572")
		if err == nil || strings.Contains(large, "Message too long") {
			continue
		}
		if _, err := access.Run(ctx, host, ping+"56"); err != nil {
			return nil, err
		}
		return one(plan.Escalate(format.PhysicalMTU, "underlay", fmt.Sprintf("from %s to %s, small packets pass and %s1572 gets no reply", host.Name, next.Name, ping),
			fmt.Sprintf("raise the MTU of the switches between them to %d or more", requiredMTU)))
	}
	return nil, nil
}
