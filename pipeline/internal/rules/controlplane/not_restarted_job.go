package controlplane

import (
	"context"
	"fmt"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

// This file has certs-renewed-not-restarted for components that monit runs.

func boshMasters(ctx context.Context, v *access.View) ([]string, error) {
	if v.BOSH == nil {
		return nil, nil
	}
	return v.HostNames(ctx, format.RoleMaster)
}

// showJobExpiry prints when the certificate in a job's kubeconfig ends. The key stays on the host.
func showJobExpiry(job string) string {
	kubeconfig := "/var/vcap/jobs/" + job + "/config/kubeconfig"
	return "sudo sed -n 's/.*client-certificate-data: *//p' " + text.Word(kubeconfig) + " | base64 -d | openssl x509 -noout -enddate"
}

// diagnoseJob is empty if every master that answers has an expired certificate, since a restart would then change nothing.
func diagnoseJob(ctx context.Context, v *access.View, masters []string, job, evidence string) plan.Diagnosis {
	var renewed []string
	answered := false
	for _, master := range masters {
		output, _ := v.Run(ctx, master, showJobExpiry(job)) // A failure prints no date.
		end, err := rule.ParseEndDate(output)
		answered = answered || err == nil
		if err == nil && end.After(v.Now()) {
			renewed = append(renewed, master)
		}
	}
	if !answered {
		advice := "a process keeps the certificate that it started with. On each master, check that the job's files are renewed, " +
			"and then restart the job"
		return plan.Escalate(job, evidence, advice, showJobExpiry(job), access.Monit+"restart "+job)
	}
	if len(renewed) == 0 {
		return plan.Diagnosis{}
	}
	host := renewed[0]
	stop := plan.Do(action.Monit{Host: host, Job: job}, fmt.Sprintf("stop %s on %s", job, host), "it is refused anyway")
	start := plan.Do(action.Monit{Host: host, Job: job, Run: true}, fmt.Sprintf("start %s on %s", job, host), readsAtStart)
	return plan.Repair(job, evidence+inDateOn("its kubeconfig", renewed), stop, start.Undoing(stop))
}
