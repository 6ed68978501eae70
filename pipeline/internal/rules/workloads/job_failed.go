package workloads

import (
	"context"
	"errors"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "job-failed",
		System:   rule.Workloads,
		Symptom:  true,
		Weak:     true,
		Subject:  "the Job or its CronJob, as NAMESPACE/NAME",
		Evidence: "A Job has failed in the last hour, or the latest run of a CronJob has failed in the last day",
		Reads:    workload.Reads(),
		Detect:   detectFailedJobs,
	})
}

func ownerOfJob(job *batchv1.Job) plan.Object {
	if owner := metav1.GetControllerOfNoCopy(job); owner != nil && owner.Kind == "CronJob" {
		return plan.Object{Kind: owner.Kind, Namespace: job.Namespace, Name: owner.Name}
	}
	return workload.ObjectOf("Job", job)
}

func detectFailedJobs(ctx context.Context, v *access.View) (found []plan.Diagnosis, _ error) {
	index, indexErr := workload.All(v)
	jobs, jobsErr := access.JobList(v)
	if err := errors.Join(indexErr, jobsErr); err != nil {
		return nil, err
	}
	latest := map[plan.Object]*batchv1.Job{}
	for _, job := range jobs {
		other := latest[ownerOfJob(job)]
		if workload.JobEnd(job) != nil && (other == nil || other.CreationTimestamp.Before(&job.CreationTimestamp)) {
			latest[ownerOfJob(job)] = job
		}
	}
	for _, job := range jobs {
		owner, end := ownerOfJob(job), workload.JobEnd(job)
		if latest[owner] != job || end.Type != batchv1.JobFailed {
			continue
		}
		age := v.Since(end.LastTransitionTime.Time)
		if age > 24*time.Hour || age > time.Hour && owner.Kind == "Job" {
			continue
		}
		run := workload.ObjectOf("Job", job)
		trouble := &workload.Trouble{Words: fmt.Sprintf("Job %s failed %s ago (%s: %s)", job.Name, rule.Age(age), end.Reason, end.Message)}
		if w := index.Find(run); w != nil && len(found) < mostLogs {
			noteExit(trouble, w.Pods)
		}
		d := plan.Escalate(owner.Subject(), index.WithLog(ctx, trouble), "see its pods' logs",
			v.Kubectl("describe", "job", "-n", job.Namespace, job.Name))
		if d = d.Through(owner); owner != run {
			d = d.Through(run)
		}
		d = d.Affecting("whatever relies on its work").Since(job.CreationTimestamp.Time)
		found = append(found, d.OfTenant(workload.TenantNamespace(job.Namespace)))
	}
	return found, nil
}

func noteExit(trouble *workload.Trouble, pods []*corev1.Pod) {
	for _, pod := range pods {
		for _, c := range pod.Status.ContainerStatuses {
			if exit := c.State.Terminated; exit != nil && exit.ExitCode != 0 {
				trouble.Pod, trouble.Container = pod, c.Name
				trouble.Words += fmt.Sprintf("; pod %s exited with status %d (%s)", pod.Name, exit.ExitCode, exit.Reason)
				return
			}
		}
	}
}
