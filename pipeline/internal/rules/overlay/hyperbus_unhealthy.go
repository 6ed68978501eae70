package overlay

import (
	"context"
	"slices"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	register(rule.Rule{
		Cause:    format.HyperbusUnhealthy,
		Subject:  "the ESXi host's name",
		Evidence: "`nsxcli` has a hyperbus connection with `COMMUNICATION_ERROR`, while every worker's agent runs",
		Remedy:   "Restart `nsx-cfgagent`",
	}, (*inspection).hyperbusUnhealthy)
}

func (in *inspection) hyperbusUnhealthy(ctx context.Context) ([]plan.Diagnosis, error) {
	// The rule for node-agent-down reports a failure to ask the workers.
	workers, _ := in.workers()
	if slices.ContainsFunc(workers, func(w worker) bool { return !w.Running("kubelet") || !w.Running(agentJob) }) {
		return nil, plan.Unseen("the hyperbus channels: one is always down while a worker or its agent is stopped")
	}
	return each(ctx, in, format.RoleESXi, func(host, _ string) ([]plan.Diagnosis, error) {
		broken, err := action.ChannelBroken(ctx, in.Systems, host)
		if err != nil || !broken {
			return nil, err
		}
		restart := plan.Do(action.RestartCfgAgent{Host: host}, "restart nsx-cfgagent on "+host, "that opens the channel again")
		return one(plan.Repair(host, "a hyperbus connection has COMMUNICATION_ERROR", restart.Disrupting()))
	})
}
