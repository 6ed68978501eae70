package workloads

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:   "cronjob-forbid-stuck",
		System:  rule.Workloads,
		Subject: "the CronJob, as NAMESPACE/NAME",
		Evidence: "Under `Forbid`, a run is still active and later runs are being skipped. Either a container of it has finished " +
			"and another goes on, or three runs have been skipped",
		Remedy: "Escalate, since ending the run may lose its work",
		Reads:  workload.Reads("cronjobs.batch"),
		Detect: detectCronJobs,
	})
}

var cronJobs = access.Every[*batchv1.CronJob](&batchv1.CronJobList{}, nil)

// manySkipped is more skipped runs than a run that is merely slow would cause.
const manySkipped = 3

func detectCronJobs(_ context.Context, v *access.View) (found []plan.Diagnosis, err error) {
	index, indexErr := workload.All(v)
	all, err := cronJobs(v)
	if err := errors.Join(indexErr, err); err != nil {
		return nil, err
	}
	for _, job := range all {
		status := job.Status
		if job.Spec.ConcurrencyPolicy != batchv1.ForbidConcurrent || ptr.Deref(job.Spec.Suspend, false) || len(status.Active) == 0 {
			continue
		}
		run := plan.Object{Kind: "Job", Namespace: job.Namespace, Name: status.Active[0].Name}
		skipped, outliving := skippedRuns(job, v.Now()), outlivingContainer(index.Find(run))
		if skipped == 0 || outliving == "" && skipped < manySkipped {
			continue
		}
		evidence, advice := "Job "+run.Name+" is still active, so every later run is skipped", "find out why it does not end, and then "+
			"delete the Job"
		if outliving != "" {
			evidence += ": one of its containers has finished, and container " + outliving + " goes on"
			advice = "make " + outliving + " end with the work, as a native sidecar does, and then delete the Job. Otherwise the next " +
				"run hangs too"
		}
		d := plan.Escalate(job.Namespace+"/"+job.Name, evidence, advice,
			v.Kubectl("describe", "job", "-n", run.Namespace, run.Name))
		d = d.Affecting("whatever relies on its runs").Through(workload.ObjectOf("CronJob", job), run)
		found = append(found, d.OfTenant(workload.TenantNamespace(job.Namespace)))
	}
	return found, nil
}

// skippedRuns counts up to manySkipped. It parses the schedule as the CronJob controller does.
func skippedRuns(job *batchv1.CronJob, now time.Time) (skipped int) {
	schedule, err := cron.ParseStandard(job.Spec.Schedule)
	zone, zoneErr := time.LoadLocation(ptr.Deref(job.Spec.TimeZone, "UTC"))
	if err != nil || zoneErr != nil {
		return 0
	}
	due := ptr.Deref(job.Status.LastScheduleTime, job.CreationTimestamp).In(zone)
	for skipped < manySkipped {
		due = schedule.Next(due)
		if due.IsZero() || due.After(now) {
			break
		}
		skipped++
	}
	return skipped
}

// outlivingContainer names a container that still runs beside one that has finished.
func outlivingContainer(run *workload.Workload) string {
	if run == nil {
		return ""
	}
	for _, pod := range run.Pods {
		all := pod.Status.ContainerStatuses
		done := slices.ContainsFunc(all, func(c corev1.ContainerStatus) bool {
			return c.State.Terminated != nil && c.State.Terminated.ExitCode == 0
		})
		running := slices.IndexFunc(all, func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
		if done && running >= 0 {
			return all[running].Name
		}
	}
	return ""
}
