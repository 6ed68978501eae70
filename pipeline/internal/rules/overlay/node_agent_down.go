package overlay

import (
	"context"
	"fmt"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	register(rule.Rule{
		Cause:    format.NodeAgentDown,
		Subject:  "the worker, as worker/N",
		Evidence: "`monit summary` has `nsx-node-agent` stopped on a worker whose kubelet runs",
		Remedy:   "Start the agent",
	}, (*inspection).agents)
}

const agentJob = "nsx-node-agent"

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

func (in *inspection) agents(context.Context) (found []plan.Diagnosis, _ error) {
	workers, err := in.workers()
	for _, w := range workers {
		// A worker that is stopped as a whole is not this fault, nor is a job that monit is at work on.
		if w.State(agentJob) == "" || w.Running(agentJob) || w.Busy(agentJob) || !w.Running("kubelet") {
			continue
		}
		start := plan.Do(action.Monit{Host: w.name, Job: agentJob, Run: true}, "start "+agentJob+" on "+w.name, "it wires up each new pod")
		evidence := fmt.Sprintf("monit has %s as %q", agentJob, w.State(agentJob))
		found = append(found, plan.Repair(w.name, evidence, start.Lasting()))
	}
	return found, err
}
