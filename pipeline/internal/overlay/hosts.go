package overlay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// each asks all the hosts of a role, as many at once as access allows, so that one that is down hides no other.
func each[T any](ctx context.Context, in *inspection, role format.Role, ask func(host, next string) ([]T, error)) ([]T, error) {
	hosts, err := in.HostNames(ctx, role)
	if err != nil || len(hosts) == 0 {
		return nil, cmp.Or[error](err, plan.Unseen("the target has no host with role "+string(role)))
	}
	answers, errs := make([][]T, len(hosts)), make([]error, len(hosts))
	var all sync.WaitGroup
	for i, host := range hosts {
		all.Go(func() { answers[i], errs[i] = ask(host, hosts[(i+1)%len(hosts)]) })
	}
	all.Wait()
	return slices.Concat(answers...), errors.Join(errs...)
}

type worker struct {
	name string
	access.Jobs
}

func (in *inspection) listWorkers(ctx context.Context) ([]worker, error) {
	return each(ctx, in, format.RoleWorker, func(host, _ string) ([]worker, error) {
		jobs, err := in.Jobs(ctx, host)
		if err != nil {
			return nil, err
		}
		return []worker{{host, jobs}}, nil
	})
}

func (in *inspection) agents(context.Context) (found []plan.Diagnosis, err error) {
	const job = "nsx-node-agent"
	workers, err := in.workers()
	for _, w := range workers {
		// A worker that is stopped as a whole is not this fault, nor is a job that monit is at work on.
		if w.State(job) != "" && !w.Running(job) && !w.Busy(job) && w.Running("kubelet") {
			found = append(found, plan.Repair(format.NodeAgentDown, w.name, fmt.Sprintf("monit has %s as %q", job, w.State(job)),
				plan.Do(action.Monit{Host: w.name, Job: job, Run: true}, "start "+job+" on "+w.name, "it wires up each new pod").Lasting()))
		}
	}
	return found, err
}

func (in *inspection) ncp(ctx context.Context) ([]plan.Diagnosis, error) {
	return each(ctx, in, format.RoleMaster, func(master, _ string) ([]plan.Diagnosis, error) {
		last, err := in.Run(ctx, master, "sudo tail -n 1 /var/vcap/sys/log/ncp/ncp.stdout.log")
		if !strings.Contains(strings.ToLower(last), "failed to connect") {
			return nil, err
		}
		stop := plan.Do(action.Monit{Host: master, Job: "ncp"}, "stop ncp on "+master, "it does not connect again by itself")
		return one(plan.Repair(format.NCPDisconnected, "ncp", fmt.Sprintf("NCP on %s last logged: %s", master, strings.TrimSpace(last)), stop,
			plan.Do(action.Monit{Host: master, Job: "ncp", Run: true}, "start ncp on "+master, "it then connects again").Undoing(stop).Lasting()))
	})
}

const showInterfaces = "esxcfg-vmknic -l"

// interfaceOn finds the address of the interface on a netstack. The columns are matched from the right, as a port group's name can hold spaces.
func (in *inspection) interfaceOn(ctx context.Context, host, netstack string) (string, error) {
	table, err := in.Run(ctx, host, showInterfaces)
	if row := regexp.MustCompile(`(?m)IPv4 +(\S+) .* ` + netstack + `\s*$`).FindStringSubmatch(table); row != nil {
		return row[1], err
	}
	return "", err
}

func (in *inspection) hyperbus(ctx context.Context) ([]plan.Diagnosis, error) {
	// While the workers are shut down, no channel is up either. The agents' probe reports a failure to ask them.
	workers, _ := in.workers()
	up := !slices.ContainsFunc(workers, func(w worker) bool { return !w.Running("kubelet") || !w.Running("nsx-node-agent") })
	return each(ctx, in, format.RoleESXi, func(host, _ string) ([]plan.Diagnosis, error) {
		address, addressErr := in.interfaceOn(ctx, host, "hyperbus")
		broken, channelsErr := action.ChannelBroken(ctx, in.Systems, host)
		switch err := cmp.Or(addressErr, channelsErr); {
		case addressErr == nil && address == "":
			return one(plan.Escalate(format.HyperbusMissing, host, showInterfaces+" lists no hyperbus interface", "evacuate the host and prepare it for NSX again", in.Remote(host, showInterfaces)))
		case err != nil || !up || !broken:
			return nil, err
		}
		return one(plan.Repair(format.HyperbusUnhealthy, host, "a hyperbus connection has COMMUNICATION_ERROR",
			plan.Do(action.RestartCfgAgent{Host: host}, "restart nsx-cfgagent on "+host, "that opens the channel again").Disrupting()))
	})
}

// path sends a full frame from each host to the next. No setting reveals a physical switch's MTU.
func (in *inspection) path(ctx context.Context) ([]plan.Diagnosis, error) {
	found, err := each(ctx, in, format.RoleESXi, func(host, next string) ([]plan.Diagnosis, error) {
		to, err := in.interfaceOn(ctx, next, "vxlan")
		address, parseErr := netip.ParseAddr(to)
		if err != nil || parseErr != nil {
			return nil, cmp.Or(err, fmt.Errorf("%s has no tunnel endpoint", next))
		}
		ping := "vmkping ++netstack=vxlan " + address.WithZone("").String() + " -d -s "
		if _, err := in.Run(ctx, host, ping+"56"); err != nil {
			return nil, err
		}
		large, err := in.Run(ctx, host, ping+"1572")
		if !strings.Contains(large, "100% packet loss") {
			return nil, err
		} else if strings.Contains(large, "Message too long") {
			return nil, fmt.Errorf("the tunnel interface of %s has an MTU below %d, so the path beyond it cannot be probed", host, requiredMTU)
		}
		return one(plan.Escalate(format.PhysicalMTU, "underlay", fmt.Sprintf("from %s to %s, small packets pass and %s1572 gets no reply", host, next, ping),
			fmt.Sprintf("raise the MTU of the switches between them to %d or more", requiredMTU), in.Remote(host, ping+"1572")))
	})
	return found[:min(len(found), 1)], err
}
