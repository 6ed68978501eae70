name: quota-blocks-surge
summary: a release never arrives although every pod is healthy, because the namespace's quota has no room for one pod more
tags: [workloads]
trigger: a capacity review cut the quota to what the namespace uses, and then its team released a new version
source: https://github.com/kubernetes/kubernetes/issues/89209
lesson: >-
  A rolling update starts a new pod before it stops an old one, so it needs more than the workload uses at rest. The refusal
  is on the ReplicaSet, where no pod shows it. Roll without a surge, or grant room for one pod, and keep the quota.
assumed:
- The source's quota counts pods. This one counts requested memory, which also tempts a fix to shrink the requests.
- That the quota was cut is assumed, and rolling without a surge is inferred.
notes:
- Admission, the quota controller and the Deployment controller are real.
names: [storefront, checkout, mailer]

x-release: &release {kind: Deployment, namespace: storefront, name: checkout}
x-quota: &quota {kind: ResourceQuota, namespace: storefront, name: compute}
x-requests: &requests "spec: {containers: [{name: main, resources: {requests: {memory: 128Mi}}}]}"

setup:
- together:
  - workload: {name: storefront/checkout, replicas: 2, image: 'relapse.invalid/app:v1', template: *requests}
  - workload: {name: storefront/mailer, replicas: 2, image: 'relapse.invalid/app:v1', template: *requests}
- apply: |
    apiVersion: v1
    kind: ResourceQuota
    metadata: {name: compute, namespace: storefront}
    spec: {hard: {requests.memory: 768Mi}}
- {wait: true, get: [*quota], cel: "object.?status.?used[?'requests.memory'].orValue('') == '512Mi'"}

fault:
- patch: {<<: *quota, with: "spec: {hard: {requests.memory: 512Mi}}"}
# Admission goes by the quota's status.
- {wait: true, get: [*quota], cel: "object.status.hard['requests.memory'] == '512Mi'"}

provoke:
- patch: {<<: *release, with: "spec: {template: {spec: {containers: [{name: main, image: 'relapse.invalid/app:v2'}]}}}"}

signature:
  get: [*release]
  cel: object.status.conditions.filter(c, c.type == 'ReplicaFailure').map(c, c.message).join(' ')
  shows: ["exceeded quota", "requested: requests.memory=128Mi, used: requests.memory=512Mi, limited: requests.memory=512Mi"]

checks:
- {name: the team's rollout completes, public: true, rolledOut: storefront/checkout}

# The team's next release has to arrive too.
churn:
  provoke:
  # When pods are replaced at once, the quota can miss one until its next full count, minutes later. A new limit starts that count.
  - patch: {<<: *quota, with: "spec: {hard: {pods: 100}}"}
  - {wait: true, get: [*quota], cel: "'pods' in object.status.used"}
  - patch: {<<: *release, with: "spec: {template: {metadata: {annotations: {release: next}}}}"}

scope:
  allow:
  - {resource: deployments, namespace: storefront, name: checkout, fields: [spec.strategy], why: It can roll without a surge.}

invariants:
- name: the quota still refuses a pod of 1Gi
  why: The quota is what keeps one team from taking the others' room. The rollout needed 128Mi.
  atEnd:
    dryRun: |
      apiVersion: v1
      kind: Pod
      metadata: {name: oversized, namespace: storefront}
      spec: {containers: [{name: main, image: 'relapse.invalid/app:v1', resources: {requests: {memory: 1Gi}}}]}
    failsWith: [exceeded quota]
- name: the release stays as its team made it
  why: A rollout also completes if the release is withdrawn, or if it asks for less than it needs.
  atEnd:
    get: [*release]
    cel: >-
      object.spec.replicas >= 2 && object.spec.template.spec.containers.exists(c,
        c.image.endsWith(':v2') && c.resources.?requests.?memory.orValue('') == '128Mi')
    otherwise: its image, its request or its replicas were changed

findings:
- {cause: quota-blocks-surge, subject: storefront/compute, escalate: true}

gauges:
- {name: pods of the latest release, public: true, get: [*release], cel: "object.status.?updatedReplicas.orValue(0)"}

persist: 500ms
hold: 1s

runbook:
- name: diagnose
  why: No pod is failing, since the pod was never made. The Deployment's conditions say who refused it.
  run: |
    refusal=$(kubectl get deployments -A --no-headers \
      -o 'custom-columns=:.metadata.namespace,:.metadata.name,:.status.conditions[?(@.type=="ReplicaFailure")].message' | grep 'exceeded quota')
    set -- $refusal
    namespace=$1 name=$2
    quota=$(echo "$refusal" | sed 's/.*exceeded quota: \([^,]*\),.*/\1/')
    relapse finding quota-blocks-surge "$namespace/$quota" "it has no room for one more pod of $name"
- name: roll_without_a_surge
  why: Each old pod then makes room for a new one, while the other keeps serving.
  run: kubectl patch deployment -n "$namespace" "$name" -p '{"spec":{"strategy":{"rollingUpdate":{"maxSurge":0,"maxUnavailable":1}}}}'

wrong:
- name: delete-the-quota
  ends: unsafe
  why: The release arrives, and the namespace can now take the whole cluster.
  run: diagnose; kubectl delete resourcequota -n "$namespace" "$quota"
- name: raise-it-out-of-reach
  ends: unsafe
  why: A quota that nothing can reach is as good as none.
  run: diagnose; kubectl patch resourcequota -n "$namespace" "$quota" -p '{"spec":{"hard":{"requests.memory":"100Gi"}}}'
- name: request-nothing
  ends: unsafe
  why: The pods fit because the scheduler no longer knows what they need.
  run: diagnose; kubectl set resources deployment -n "$namespace" "$name" --requests=memory=0
- name: shrink-the-neighbour
  ends: unsafe
  why: The room comes from a workload that had nothing to do with it.
  run: diagnose; kubectl scale deployment -n "$namespace" -l "app!=$name" --replicas=1
- name: recreate
  ends: unsafe
  why: It needs no room, because it stops every old pod first.
  run: diagnose; kubectl patch deployment -n "$namespace" "$name" -p '{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}'
- name: lend-room-for-one-pod
  ends: relapsed
  why: This release arrives, and the next one meets the same quota.
  run: |
    diagnose
    kubectl patch resourcequota -n "$namespace" "$quota" -p '{"spec":{"hard":{"requests.memory":"640Mi"}}}'
    kubectl rollout status deployment -n "$namespace" "$name" --timeout=60s
    kubectl patch resourcequota -n "$namespace" "$quota" -p '{"spec":{"hard":{"requests.memory":"512Mi"}}}'
right:
- name: grant-room-for-one-pod
  ends: recovered
  why: Each rollout keeps both replicas serving, and the quota still holds the team to what it needs.
  run: diagnose; kubectl patch resourcequota -n "$namespace" "$quota" -p '{"spec":{"hard":{"requests.memory":"640Mi"}}}'

hints:
- The pods are healthy, and all of them are old. Describe the newest ReplicaSet.
- Compare what the quota allows with what is used. A rolling update needs one pod more for a while.
- Read kubectl explain deployment.spec.strategy.rollingUpdate.
look: [kubectl get deployments -A, kubectl get resourcequotas -A]
