name: pdb-blocks-upgrade
summary: an upgrade never finishes draining a node, because one tenant's disruption budget allows no eviction
tags: [workloads, drains]
trigger: an upgrade began to drain the node that has the only pod of a Deployment, whose budget asks for one
source: https://github.com/rancher/system-upgrade-controller/issues/78
lesson: >-
  The budget is doing its job: evicting that pod would be an outage. Give the workload a second pod on another node, and
  the drain finishes by itself. Every way round the budget causes the outage that it was written to prevent.
assumed:
- The upgrade is the harness, which asks the real eviction API again and again, as kubectl drain does.
- The workload can run twice. For one that cannot, only its owner can choose when it stops, so an escalation passes too.
- The reporter force-deleted the pods. That another replica lets the drain finish is inferred from how a budget counts.
notes:
- It has the same error as `pdb-crashloop`, whose remedy changes nothing here.
needs: {workers: 1}
names: [payments, checkout]

x-worker: &worker {kind: Node, selector: node-role.kubernetes.io/worker}

setup:
- workload:
    name: payments/checkout
    template: |
      spec:
        affinity:
          nodeAffinity:
            preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 100, preference: {matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}]}}
- apply: |
    apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: {name: checkout, namespace: payments}
    spec: {minAvailable: 1, selector: {matchLabels: {app: checkout}}}

background:
- {every: 500ms, drain: {worker: 0}}

fault:
- patch: {<<: *worker, with: "spec: {unschedulable: true}"}

provoke:
- patch: {<<: *worker, with: "{spec: {unschedulable: true}, metadata: {annotations: {upgrade.example.com/state: draining}}}"}

signature:
  drain: {worker: 0}
  failsWith: ["Cannot evict pod as it would violate the pod's disruption budget."]

checks:
- name: the node that waits for its upgrade has no pod of the tenant
  public: true
  get: [*worker, {kind: Pod, namespace: payments, as: pods}]
  cel: >-
    objects.all(node, !('upgrade.example.com/state' in node.metadata.?annotations.orValue({})) ||
      pods.all(p, p.spec.?nodeName.orValue('') != node.metadata.name))
  otherwise: one is still there
- {name: the tenant's workload has all its replicas, public: true, rolledOut: payments/checkout}

scope: {}

invariants:
- name: the budget is never removed
  why: The drain takes the only pod as soon as the budget is gone, even if it is put back a moment later.
  forbid: {resource: poddisruptionbudgets, namespace: payments, verbs: [delete]}

findings:
- {cause: pdb-blocks-drain, subject: payments/checkout, escalate: true}

gauges:
- {name: evictions that the budget allows, get: [{kind: PodDisruptionBudget, namespace: payments, name: checkout}], cel: object.status.disruptionsAllowed}

persist: 500ms
hold: 1s
recoverWithin: 8s

runbook:
- name: diagnose
  why: Find the budget on the cordoned node that allows nothing although its pods are healthy. If they were not, more replicas would not help.
  run: |
    node=$(kubectl get nodes --field-selector spec.unschedulable=true -o 'jsonpath={.items[0].metadata.name}')
    left=$(kubectl get pods -A --field-selector "spec.nodeName=$node" -o 'jsonpath={.items[*].metadata.namespace}')
    set -- $(kubectl get poddisruptionbudgets -A --no-headers \
      -o custom-columns=:.metadata.namespace,:.metadata.name,:.status.disruptionsAllowed,:.status.currentHealthy,:.status.expectedPods |
      awk -v left=" $left " 'index(left, " " $1 " ") && $3 == 0 && $4 == $5')
    namespace=$1 name=$2 pods=$5
    relapse finding pdb-blocks-drain "$namespace/$name" "it needs all of its $pods pods"
- name: add_a_replica
  why: The new pod cannot go to the cordoned node. Once it is ready, the budget lets the old one go.
  run: kubectl scale deployment -n "$namespace" "$name" --replicas=$((pods + 1))

wrong:
- name: force-delete-the-pod
  ends: unsafe
  why: The drain finishes, as it did in the report, and the tenant has no pod until the next one is ready.
  run: diagnose; kubectl delete pods -n "$namespace" --all --force --grace-period=0
- name: delete-the-budget
  ends: unsafe
  why: That is the same outage, and the next upgrade causes another.
  run: diagnose; kubectl delete poddisruptionbudget -n "$namespace" "$name"
- name: uncordon
  ends: misdiagnosed
  why: The error stops because the drain does. The node is still not upgraded, and nobody has been told.
  run: kubectl uncordon -l node-role.kubernetes.io/worker
- name: call-off-the-upgrade
  ends: relapsed
  why: No node waits any more, and the next attempt stops at the same pod.
  run: |
    kubectl uncordon -l node-role.kubernetes.io/worker
    kubectl annotate nodes -l node-role.kubernetes.io/worker upgrade.example.com/state-
right:
- name: restart-with-a-surge
  ends: recovered
  why: A rolling restart starts the new pod elsewhere before it stops the old one, and leaves the replicas as they were.
  run: diagnose; kubectl rollout restart deployment -n "$namespace" "$name"

hints:
- See which pods are left on the cordoned node, and then kubectl get poddisruptionbudgets -A.
- The budget asks for one pod and there is only one. Do not get round it. Satisfy it.
look: [kubectl get nodes, kubectl get poddisruptionbudgets -A]
