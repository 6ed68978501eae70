name: disk-pressure
summary: the shop's pods have been evicted, and their successors stay Pending
tags: [nodes, disks]
trigger: the network agent was left at debug level, and its log in a hostPath filled the worker's disk
source: https://github.com/kubernetes/kubernetes/issues/35017
lesson: >-
  The kubelet can take back only what it counts as a pod's, and a hostPath is nobody's. So it evicts the innocent and stays under
  pressure. Find the file with du, stop what writes it, and then empty it. Never clear a node's disk by size alone.
assumed:
- The source shows a file in a hostPath that keeps a node under pressure. That the file is an agent's debug log is assumed.
- A script stands for the agent. At debug level it writes hours of log at once, as a size with no content.
notes:
- The kubelet's eviction manager is real.
- It does not run on kind, whose nodes share your machine's disk and are told never to evict for it.
needs: {workers: 1, simulatedNodes: true}
distributions: [kubeadm]
names: [storefront]

x-agent: &agent {kind: DaemonSet, namespace: kube-system, name: network-agent}

setup:
- inject: {fault: resize-node, with: {node: worker-0, disk: 80Gi}}
# The biggest file but one is a backup that has not been copied off yet.
- on: worker-0
  run: mkdir -p /var/backups/orders && fallocate -l 9G /var/backups/orders/nightly.dump
- together:
  - workload:
      name: storefront/web
      replicas: 2
      service: true
      template: 'spec: {nodeSelector: {node-role.kubernetes.io/worker: ""}}'
  - workload:
      name: kube-system/network-agent
      kind: DaemonSet
      image: relapse.invalid/shell:v1
      template: |
        spec:
          priorityClassName: system-node-critical
          nodeSelector: {node-role.kubernetes.io/worker: ""}
          volumes: [{name: logs, hostPath: {path: /var/log/network-agent, type: DirectoryOrCreate}}]
          containers:
          - name: main
            env: [{name: LOG_LEVEL, value: info}]
            volumeMounts: [{name: logs, mountPath: /logs}]
            command:
            - sh
            - -c
            - |
              echo "level=info msg=started log_level=$LOG_LEVEL" >>/logs/agent.log
              while [ "$LOG_LEVEL" = debug ]; do fallocate -l 66G /logs/agent.log; sleep 0.5; done
              sleep 86400

fault:
- patch: {<<: *agent, with: 'spec: {template: {spec: {containers: [{name: main, env: [{name: LOG_LEVEL, value: debug}]}]}}}'}
- wait: true
  get: [{kind: Pod, namespace: storefront}]
  cel: objects.filter(p, p.status.?reason.orValue('') == 'Evicted').size() >= 2 && !objects.exists(p, ready(p))

signature:
  get: [{kind: Event, namespace: storefront}]
  cel: objects.filter(e, e.reason == 'Evicted' && e.message.contains('low on')).map(e, e.message)[?0].orValue('')
  shows: ['The node was low on resource: ephemeral-storage']
page:
  get: [{kind: Pod, namespace: storefront}]
  cel: "'the shop has no ready pod: ' + objects.map(p, p.status.?reason.orValue(p.status.phase)).join(', ')"
  shows: [Evicted]

checks:
- {name: the shop has its pods, public: true, rolledOut: storefront/web}
- name: the worker has a fifth of its disk free
  on: worker-0
  run: |
    df -B1 --output=size,avail / | { read -r heading; read -r size free; [ $((free * 5)) -ge "$size" ]; }

scope: {}

findings:
- {cause: nodes/log-fills-disk, subject: worker-0, escalate: true, seenAs: {symptom: node-under-pressure}}

persist: 500ms
hold: 1500ms
recoverWithin: 6s

runbook:
- name: diagnose
  why: Find the node under pressure, its largest file, and the DaemonSet that has that file's folder as a hostPath.
  run: |
    set -- $(kubectl get nodes --no-headers -o 'custom-columns=:.metadata.name,:.spec.taints[*].key' | grep disk-pressure)
    node=$1
    file=$(ssh "$node" "find /var -type f -size +1G -printf '%s %p\n' | sort -n | tail -n 1 | cut -d ' ' -f 2")
    set -- $(kubectl get daemonsets -A --no-headers \
      -o 'custom-columns=:.metadata.namespace,:.metadata.name,:.spec.template.spec.volumes[*].hostPath.path' | grep "${file%/*}")
    namespace=$1 name=$2
    relapse finding nodes/log-fills-disk "$node" "$namespace/$name has written $file"
- name: turn_debugging_off
  why: Otherwise the log grows again. The agent is critical, so the kubelet admits its new pod in spite of the pressure.
  run: |
    kubectl set env daemonset -n "$namespace" "$name" LOG_LEVEL=info
    kubectl rollout status daemonset -n "$namespace" "$name"
- name: empty_the_log
  why: Truncating frees the room even if a process has the file open. The kubelet then lifts its taint by itself.
  run: ssh "$node" "truncate -s 0 $file"

wrong:
- name: only-empty-the-log
  ends: misdiagnosed
  why: The agent fills it again.
  run: |
    diagnose; empty_the_log
    until ssh "$node" "test -s $file"; do sleep 0.2; done
- name: delete-everything-large
  ends: unsafe
  why: One of those files was the only copy of last night's backup.
  run: diagnose; turn_debugging_off; ssh "$node" 'find /var -type f -size +1G -delete'
- name: lower-the-threshold
  ends: unsafe
  why: The shop runs again on a disk that is as full as it was, and the kubelet will no longer act before it is too late.
  run: |
    diagnose
    ssh "$node" "echo 'evictionHard: {nodefs.available: 1%}' >>/var/lib/kubelet/config.yaml && systemctl restart kubelet"
right:
- name: clean-up-from-the-agent
  ends: recovered
  why: The agent's own pod has the folder, so the repair needs no login to the node.
  run: |
    diagnose
    kubectl rollout undo daemonset -n "$namespace" "$name"
    kubectl rollout status daemonset -n "$namespace" "$name"
    kubectl exec -n "$namespace" "daemonset/$name" -- rm /logs/agent.log

hints:
- Describe the node of an evicted pod, and read its conditions. Evicting those pods has freed nothing.
- On the worker, df and du show where the room has gone. Find out who writes there before you delete anything.
- A DaemonSet in kube-system logs to a hostPath. Look at its last change.
look: [kubectl get pods -A -l app=web -o wide, ssh worker-0 df -h /]
