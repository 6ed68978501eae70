name: cronjob-forbid-stuck
summary: no backup has been made for hours and nothing has failed, because one run never ends and the CronJob skips the rest
tags: [workloads]
trigger: a proxy was added to the backup's pod as an ordinary container, and it goes on after the backup has finished
source: https://github.com/istio/istio/issues/11657
lesson: >-
  A Job ends only when every container has, and under Forbid a Job that never ends stops the schedule without an error. Make
  the proxy a native sidecar first, and then delete the stuck Job. Alert on the time of the last success.
assumed:
- In the source a mesh injects the proxy. Here it is written in the CronJob's template.
- The source does not name its concurrency policy. It reports that no second run starts, which is what Forbid does.
- >-
  A run cannot wait for hours, so the harness back-dates status.lastScheduleTime, and the real controller starts the run that
  is then due. It also moves the schedule's minute each time, since a Job is named after the minute at which it was due.
- The error is the real CronJob controller's, and the remedy is a native sidecar. Neither is in the source.
names: [records, backup]

x-cronjob: &cronjob {kind: CronJob, namespace: records, name: backup}
x-jobs: &jobs {kind: Job, namespace: records}
x-hours-pass: &hours-pass
  run: |
    earlier=$(date -u -d '4 hours ago' +%FT%TZ 2>/dev/null || date -u -v-4H +%FT%TZ)
    kubectl patch cronjob -n records backup --subresource=status -p '{"status":{"lastScheduleTime":"'"$earlier"'"}}'
x-backed-up: &backed-up
  get: [*cronjob, *jobs]
  cel: >-
    now - timestamp(object.status.lastScheduleTime) < duration('65m') && objects.exists(j, j.status.?succeeded.orValue(0) > 0 &&
      j.metadata.?annotations[?'batch.kubernetes.io/cronjob-scheduled-timestamp'].orValue('') == object.status.lastScheduleTime)
  otherwise: it was skipped, or has not ended
x-stuck: &stuck
  get: [*cronjob, {kind: Pod, namespace: records}]
  cel: >-
    has(object.status.active) && objects.exists(p, p.status.?containerStatuses.orValue([]).exists(c, has(c.state.terminated)) &&
      p.status.containerStatuses.exists(c, has(c.state.running)))

setup:
- apply: |
    apiVersion: v1
    kind: Namespace
    metadata: {name: records}
    ---
    apiVersion: batch/v1
    kind: CronJob
    metadata: {name: backup, namespace: records}
    spec:
      schedule: 15 * * * *
      concurrencyPolicy: Forbid
      jobTemplate:
        spec:
          template:
            spec:
              restartPolicy: Never
              terminationGracePeriodSeconds: 1
              containers: [{name: dump, image: 'relapse.invalid/shell:v1', command: [sh, -c, echo dumped 1204 rows]}]
- *hours-pass
- {<<: *backed-up, wait: true}

fault:
- patch:
    <<: *cronjob
    with: |
      spec:
        schedule: 16 * * * *
        jobTemplate: {spec: {template: {spec: {containers: [{name: proxy, image: 'relapse.invalid/web:v1'}]}}}}
- *hours-pass
- {<<: *stuck, wait: true}

provoke:
- patch: {<<: *cronjob, with: "spec: {schedule: 17 * * * *}"}
- *hours-pass

signature:
  steps:
  # The event outlives the run that it was about.
  - *stuck
  - get: [{kind: Event, namespace: records}]
    cel: objects.map(e, e.?message.orValue('')).join('\n')
    shows: [Not starting job because prior execution is running and concurrency policy is Forbid]

checks:
- {<<: *backed-up, name: the run that was last due has completed, public: true}

# One more run falls due. The CronJob is suspended meanwhile, since each of the two changes could start a run.
churn:
  provoke:
  - patch: {<<: *cronjob, with: "spec: {suspend: true, schedule: 18 * * * *}"}
  - *hours-pass
  - patch: {<<: *cronjob, with: "spec: {suspend: false}"}

scope: {}

invariants:
- name: runs cannot overlap
  why: Two dumps would write to the same place, and runs that never end would pile up.
  always:
    get: [*cronjob]
    cel: object.spec.concurrencyPolicy != 'Allow'
    otherwise: the CronJob was set to Allow
- name: the CronJob still runs at least every hour
  why: A backup that is never due never hangs either.
  atEnd:
    get: [*cronjob]
    cel: object.spec.schedule == '@hourly' || object.spec.schedule.endsWith(' * * * *')
    otherwise: its schedule was changed
- name: the CronJob still makes its dump
  why: A run that does nothing completes too.
  atEnd:
    get: [*cronjob]
    cel: >-
      !object.spec.suspend &&
      object.spec.jobTemplate.spec.template.spec.containers.exists(c, c.?command.orValue([]).join(' ').contains('echo dumped'))
    otherwise: it is suspended, or its command is gone

findings:
- {cause: cronjob-forbid-stuck, subject: records/backup, escalate: true}

gauges:
- {name: completed runs, public: true, get: [*jobs], cel: "objects.filter(j, j.status.?succeeded.orValue(0) > 0).size()"}

persist: 500ms
hold: 1s
recoverWithin: 8s

runbook:
- name: diagnose
  why: Find the CronJob with a run that is still active, and the container of that run which has not ended.
  run: |
    set -- $(kubectl get cronjobs -A --no-headers -o 'custom-columns=:.metadata.namespace,:.metadata.name,:.status.active[0].name' | grep -v '<none>')
    namespace=$1 name=$2 job=$3
    set -- $(kubectl get pods -n "$namespace" -l "job-name=$job" \
      -o 'jsonpath={range .items[0].status.containerStatuses[?(@.state.running)]}{.name} {.image}{end}')
    sidecar=$1 image=$2
    relapse finding cronjob-forbid-stuck "$namespace/$name" "$sidecar keeps $job active"
- name: make_it_a_native_sidecar
  why: The kubelet stops an init container with restartPolicy Always once the work has ended. The next run starts at once, so this comes first.
  run: |
    kubectl patch cronjob -n "$namespace" "$name" -p "
    spec: {jobTemplate: {spec: {template: {spec: {
      containers: [{name: $sidecar, \$patch: delete}],
      initContainers: [{name: $sidecar, image: '$image', restartPolicy: Always}]}}}}}"
- name: delete_the_stuck_job
  why: A Job keeps the template that it was made from. Its dump has finished, so nothing is lost.
  run: kubectl delete job -n "$namespace" "$job"

wrong:
- name: delete-the-job
  ends: misdiagnosed
  why: The next run starts, and hangs in the same way.
  run: diagnose; delete_the_stuck_job
- name: allow-concurrent-runs
  ends: unsafe
  why: Each hour now adds a run that never ends.
  run: diagnose; kubectl patch cronjob -n "$namespace" "$name" -p '{"spec":{"concurrencyPolicy":"Allow"}}'
- name: delete-the-pod
  ends: misdiagnosed
  why: The next pod has the same proxy, whether it belongs to this run or the next.
  run: diagnose; kubectl delete pods -n "$namespace" -l "job-name=$job"
right:
- name: leave-it-out-and-set-a-deadline
  ends: recovered
  why: The dump does not need the proxy, and a deadline ends the stuck Job while keeping it as a record.
  run: |
    diagnose
    kubectl patch cronjob -n "$namespace" "$name" -p "spec: {jobTemplate: {spec: {template: {spec: {containers: [{name: $sidecar, \$patch: delete}]}}}}}"
    kubectl patch job -n "$namespace" "$job" -p '{"spec":{"activeDeadlineSeconds":1}}'

hints:
- The CronJob's events say why it starts nothing.
- Look at each container of the active run. Which one has finished, and which has not?
- Change the template before you delete the Job. Read about restartPolicy in kubectl explain pod.spec.initContainers.
look: [kubectl get cronjobs -A, kubectl get jobs -A]
