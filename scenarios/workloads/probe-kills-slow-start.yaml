name: probe-kills-slow-start
summary: the metrics store has not come back since it was restarted, and every dashboard is empty
tags: [workloads, probes]
trigger: the store was restarted after its log had grown, and now needs longer to start than its liveness probe allows
source: https://github.com/prometheus-operator/prometheus-operator/issues/3391
lesson: >-
  A container that is restarted again and again has not always crashed. Read its events: if the kubelet kills it, give it a
  start-up probe, which holds the liveness probe back. The log that it is replaying is the only copy of the newest data.
assumed:
- A script stands for the store. It takes a second for each segment of its log, and listens only after the last.
- No operator owns the StatefulSet. In the report one does, and has to be paused first.
notes:
- It looks like `operator-oom`, where a container is also killed at each start.
- The variant `power-cut` does not run on kind.
needs: {workers: 1}
names: [monitoring]

x-pod: &pod {kind: Pod, namespace: monitoring, name: store-0}

setup:
- apply: |
    {apiVersion: v1, kind: Namespace, metadata: {name: monitoring}}
    ---
    apiVersion: v1
    kind: PersistentVolume
    metadata: {name: pvc-7d20c1e4}
    spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], storageClassName: disks, hostPath: {path: /var/lib/disks/7d20c1e4}}
    ---
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: data, namespace: monitoring}
    spec: {accessModes: [ReadWriteOnce], storageClassName: disks, volumeName: pvc-7d20c1e4, resources: {requests: {storage: 1Gi}}}
- workload:
    name: monitoring/store
    kind: StatefulSet
    image: relapse.invalid/shell:v1
    service: true
    template: |
      spec:
        nodeSelector: {node-role.kubernetes.io/worker: ""}
        volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
        containers:
        - name: main
          command:
          - sh
          - -c
          - |
            for segment in /data/wal/*; do
              [ -f "$segment" ] || continue
              echo "replaying $segment"
              sleep 1
            done
            echo "ready for queries"
            echo ok >/tmp/index.html
            httpd -f -p 8080 -h /tmp
          volumeMounts: [{name: data, mountPath: /data}]
          livenessProbe: {httpGet: {port: 8080}, periodSeconds: 1, failureThreshold: 2, timeoutSeconds: 5}
          readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1, timeoutSeconds: 5}
# It has been collecting samples since it started.
- {in: monitoring/store, run: 'mkdir -p /data/wal; for n in 1 2 3 4 5; do echo "samples of hour $n" >/data/wal/0000000$n; done'}

variants:
- name: restart
  summary: the store's pod was replaced after its log had grown
  fault:
  - delete: *pod
- name: power-cut
  summary: the store's node lost its power for a moment, after the log had grown
  fault:
  - inject: {fault: stop-node, with: {node: worker-0}}
  - inject: {fault: restore-node, with: {node: worker-0}}

signature:
  get: [{kind: Event, namespace: monitoring}]
  cel: objects.filter(e, e.reason == 'Killing').map(e, e.message).join(' ')
  shows: ['failed liveness probe, will be restarted']
page:
  get: [*pod]
  cel: "'the metrics store is ' + (ready(object) ? 'ready' : 'not ready')"
  shows: [not ready]

checks:
- name: the metrics store answers queries
  public: true
  get: [*pod]
  cel: ready(object)
  otherwise: it is not ready

scope: {}

findings:
- cause: workloads/probe-kills-slow-start
  subject: monitoring/store
  escalate: true
  seenAs: {symptom: workload-unavailable, says: iveness}

gauges:
- {name: restarts of the store, public: true, get: [*pod], cel: 'object.status.containerStatuses[0].restartCount'}

persist: 500ms
hold: 1s
recoverWithin: 9s

runbook:
- name: diagnose
  why: The log ends in the middle of the replay with no error, and an event says who ended it.
  run: |
    set -- $(kubectl get events -A --field-selector reason=Killing --no-headers \
      -o custom-columns=:.involvedObject.namespace,:.involvedObject.name,:.message | grep 'failed liveness probe')
    namespace=$1 pod=$2 name=${2%-*}
    relapse finding workloads/probe-kills-slow-start "$namespace/$name" "the kubelet kills $pod before it has started"
- name: add_a_startup_probe
  why: The liveness probe begins only once this one has passed, and is as quick as before from then on.
  run: |
    kubectl patch statefulset -n "$namespace" "$name" -p '{"spec":{"template":{"spec":{"containers":[{"name":"main",
      "startupProbe":{"httpGet":{"port":8080},"periodSeconds":1,"timeoutSeconds":5,"failureThreshold":900}}]}}}}'
- name: replace_the_pod
  why: A StatefulSet does not update a pod that is not ready.
  run: kubectl delete pod -n "$namespace" "$pod"

wrong:
- name: delete-the-log
  ends: unsafe
  why: The store starts at once, without the hours of samples that were only in the log.
  run: |
    diagnose
    until kubectl exec -n "$namespace" "$pod" -- sh -c 'rm /data/wal/*'; do sleep 0.5; done
- name: restart-it-again
  ends: misdiagnosed
  why: The new pod has the same log to replay, and as little time.
  run: diagnose; replace_the_pod
right:
- name: remove-the-liveness-probe
  ends: recovered
  why: The operator's maintainers did that. The readiness probe still keeps queries away until the replay is over.
  run: |
    diagnose
    kubectl patch statefulset -n "$namespace" "$name" --type=json -p '[{"op":"remove","path":"/spec/template/spec/containers/0/livenessProbe"}]'
    replace_the_pod

hints:
- Read the log of the container's previous run. It has no error, and it stops at the same place each time.
- The pod's events say who ends the container. Compare the time that it is given with the time that it needs.
- A startupProbe holds the liveness probe back. A StatefulSet will not replace a pod that is not ready, so you have to.
look: [kubectl get pods -A -l app=store, kubectl get events -A --field-selector reason=Killing]
