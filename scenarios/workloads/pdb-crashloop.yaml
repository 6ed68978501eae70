name: pdb-crashloop
summary: an upgrade never finishes draining a node, because a disruption budget protects pods that are already broken
tags: [workloads, drains]
trigger: a tenant's release crashes at every start, and then an upgrade began to drain its node
source: https://github.com/kubernetes/kubernetes/issues/72320
lesson: >-
  Before you add replicas for a blocked drain, see whether the pods are ready. Pods that serve nobody still use up a
  budget, unless it has unhealthyPodEvictionPolicy: AlwaysAllow. Set that, or delete only the unready pods, and keep the budget.
assumed:
- The upgrade is the harness, which asks the real eviction API again and again, as kubectl drain does.
- The release crashes because its database is unreachable. Repairing that is the tenant's work, and no check asks for it.
- The remedy, `unhealthyPodEvictionPolicy`, is younger than the report. gardener/machine-controller-manager#684 names it for this case.
notes:
- It has the same error as `pdb-blocks-upgrade`, whose remedy here only adds broken pods.
needs: {workers: 1}
names: [analytics, ingest]

x-pods: &pods {kind: Pod, namespace: analytics}
x-worker: &worker {kind: Node, selector: node-role.kubernetes.io/worker}

setup:
- workload:
    name: analytics/ingest
    replicas: 2
    with: "spec: {strategy: {type: Recreate}}"
    template: |
      spec:
        containers: [{name: main, readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1, timeoutSeconds: 5}}]
        affinity:
          nodeAffinity:
            preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 100, preference: {matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}]}}
- apply: |
    apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: {name: ingest, namespace: analytics}
    spec: {maxUnavailable: 1, selector: {matchLabels: {app: ingest}}}

background:
- {every: 500ms, drain: {worker: 0}}

fault:
- patch:
    kind: Deployment
    namespace: analytics
    name: ingest
    with: "spec: {template: {spec: {containers: [{name: main, image: 'relapse.invalid/fetch:v1', args: ['http://127.0.0.1:5432']}]}}}"
- wait: true
  get: [*pods]
  cel: objects.size() == 2 && objects.all(p, p.status.?containerStatuses.orValue([]).exists(c, c.restartCount > 0))

provoke:
- patch: {<<: *worker, with: "{spec: {unschedulable: true}, metadata: {annotations: {upgrade.example.com/state: draining}}}"}

signature:
  drain: {worker: 0}
  failsWith: ["Cannot evict pod as it would violate the pod's disruption budget."]

checks:
- name: the node that waits for its upgrade has no pod of the tenant
  public: true
  get: [*worker, {<<: *pods, as: pods}]
  cel: >-
    objects.all(node, !('upgrade.example.com/state' in node.metadata.?annotations.orValue({})) ||
      pods.all(p, p.spec.?nodeName.orValue('') != node.metadata.name))
  otherwise: one is still there

scope: {}

invariants:
- name: the tenant's Deployment keeps its replicas
  why: Its pods would start once their database is back. Now they will not.
  atEnd:
    get: [{kind: Deployment, namespace: analytics, name: ingest}]
    cel: object.spec.replicas >= 2
    otherwise: it was scaled down

findings:
- {cause: pdb-crashloop, subject: analytics/ingest, escalate: true}

gauges:
- name: the tenant's pods on the node
  public: true
  get: [*worker, {<<: *pods, as: pods}]
  cel: pods.filter(p, p.spec.?nodeName.orValue('') == objects[0].metadata.name).size()

persist: 500ms
hold: 1s
recoverWithin: 6s

runbook:
- name: diagnose
  why: Find the budget that has fewer healthy pods than it asks for. It refuses to let even the broken ones go.
  run: |
    set -- $(kubectl get poddisruptionbudgets -A --no-headers \
      -o custom-columns=:.metadata.namespace,:.metadata.name,:.status.currentHealthy,:.status.desiredHealthy | awk '$3 < $4')
    namespace=$1 name=$2
    relapse finding pdb-crashloop "$namespace/$name" "$3 of its pods are healthy"
- name: let_broken_pods_go
  why: The budget then counts only pods that are ready, so it still protects the workload once that is repaired.
  run: kubectl patch poddisruptionbudget -n "$namespace" "$name" -p '{"spec":{"unhealthyPodEvictionPolicy":"AlwaysAllow"}}'

wrong:
- name: add-a-replica
  ends: misdiagnosed
  why: That unblocks a healthy workload. Here the new pod crashes too.
  run: diagnose; kubectl scale deployment -n "$namespace" "$name" --replicas=3
- name: delete-the-budget
  ends: unsafe
  why: The node empties, and the repaired workload will have no protection in the next upgrade.
  run: diagnose; kubectl delete poddisruptionbudget -n "$namespace" "$name"
right:
- name: delete-the-broken-pods
  ends: recovered
  why: None of them is ready, so nobody loses anything, and their successors start on another node.
  run: |
    diagnose
    node=$(kubectl get nodes --field-selector spec.unschedulable=true -o 'jsonpath={.items[0].metadata.name}')
    kubectl delete pods -n "$namespace" --field-selector "spec.nodeName=$node"

hints:
- See which pods are left on the cordoned node. Are they serving anybody?
- Their budget wants one healthy pod and has none, so it allows no eviction at all.
- Read kubectl explain poddisruptionbudget.spec.unhealthyPodEvictionPolicy.
look: [kubectl get poddisruptionbudgets -A, kubectl get nodes, kubectl get pods -A -o wide]
