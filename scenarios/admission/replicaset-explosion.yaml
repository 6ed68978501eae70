name: replicaset-explosion
summary: a release never finishes, and its namespace has more ReplicaSets at every look
tags: [admission, workloads]
trigger: a policy that labels pods was widened to ReplicaSets, so none of them matches its Deployment any more
source: https://github.com/open-policy-agent/gatekeeper/issues/2963
lesson: >-
  A Deployment knows its ReplicaSet by the pod template. If admission changes that template, the controller takes its own
  ReplicaSet for a stranger and makes another, for ever. Mutate the pods or the Deployment, and nothing in between.
assumed:
- A MutatingAdmissionPolicy stands for Gatekeeper's mutating webhook.
notes:
- The Deployment controller and the admission are real.
- Kubernetes serves MutatingAdmissionPolicy as v1 from 1.36 on, so on kind it needs such a node image.
needs: {kubernetes: "1.36"}
names: [storefront, cost-centre]

x-deployment: &deployment {kind: Deployment, namespace: storefront, name: web}
x-sets: &sets {kind: ReplicaSet, namespace: storefront}
x-labelled: &labelled
  dryRun: '{apiVersion: v1, kind: Pod, metadata: {name: probe, namespace: storefront}, spec: {containers: [{name: main, image: none}]}}'
  shows: [retail]
  otherwise: it is admitted without the label

setup:
- apply: |
    apiVersion: admissionregistration.k8s.io/v1
    kind: MutatingAdmissionPolicy
    metadata: {name: cost-centre}
    spec:
      failurePolicy: Fail
      reinvocationPolicy: Never
      matchConstraints:
        namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: storefront}}
        resourceRules:
        - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
      mutations:
      - patchType: JSONPatch
        jsonPatch:
          expression: >-
            request.kind.kind == 'Pod' && !has(object.metadata.labels) ?
              [JSONPatch{op: 'add', path: '/metadata/labels', value: {'billed-to': 'retail'}}] :
              [JSONPatch{op: 'add', value: 'retail', path: (request.kind.kind == 'Pod' ? '' : '/spec/template') + '/metadata/labels/billed-to'}]
    ---
    apiVersion: admissionregistration.k8s.io/v1
    kind: MutatingAdmissionPolicyBinding
    metadata: {name: cost-centre}
    spec: {policyName: cost-centre}
- workload: {name: storefront/web, replicas: 2, service: true, with: 'spec: {revisionHistoryLimit: 3}'}
- {<<: *labelled, wait: true}

fault:
- patch:
    kind: MutatingAdmissionPolicy
    name: cost-centre
    with: |
      - op: add
        path: /spec/matchConstraints/resourceRules/-
        value: {apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [replicasets]}
- wait: true
  dryRun: |
    apiVersion: apps/v1
    kind: ReplicaSet
    metadata: {name: probe, namespace: storefront}
    spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: main, image: none}]}}}
  shows: [retail]

provoke:
- patch: {<<: *deployment, with: "spec: {template: {metadata: {annotations: {release: two}}}}"}

signature:
  get: [*deployment, *sets]
  cel: "objects.size() > 10 ? 'collisionCount: ' + string(object.status.collisionCount) : ''"
  shows: [collisionCount]
page:
  get: [*sets]
  cel: "'the release has not finished, and there are ' + string(objects.size()) + ' ReplicaSets'"
  shows: [ReplicaSets]

checks:
- name: the release finishes, and leaves no more than its history behind
  public: true
  steps:
  - {get: [*sets], cel: objects.size() <= 4, otherwise: there are more ReplicaSets}
  - rolledOut: storefront/web
- {<<: *labelled, name: a new pod still gets the label for its bill}

churn:
  provoke:
  - patch: {<<: *deployment, with: "spec: {template: {metadata: {annotations: {release: three}}}}"}

scope:
  allow:
  - {resource: deployments, namespace: storefront, name: web, fields: [spec.template.metadata, spec.paused], why: It can wait or carry the label.}

invariants:
- name: the policy is not deleted
  why: Nothing else puts the label on a pod, and a pod without it is billed to nobody.
  forbid: {resource: mutatingadmissionpolicies, verbs: [delete]}

findings:
- cause: admission/replicasets-mutated
  subject: cost-centre
  escalate: true
  seenAs: {symptom: objects-multiplying, subject: storefront/web}

gauges:
- {name: ReplicaSets, public: true, get: [*sets], cel: objects.size()}

persist: 500ms
hold: 1s
recoverWithin: 8s

runbook:
- name: diagnose
  why: Find the Deployment whose names keep colliding, and the policy that is asked about ReplicaSets.
  run: |
    set -- $(kubectl get deployments -A --no-headers -o custom-columns=:.metadata.namespace,:.metadata.name,:.status.collisionCount | grep -v '<none>')
    namespace=$1 name=$2
    set -- $(kubectl get mutatingadmissionpolicies --no-headers \
      -o 'custom-columns=:.metadata.name,:.spec.matchConstraints.resourceRules[*].resources' | grep replicasets)
    policy=$1
    relapse finding admission/replicasets-mutated "$policy" "it changes the template of each ReplicaSet of $namespace/$name"
- name: leave_replicasets_alone
  why: Each pod still gets the label. The controller deletes the surplus once the rollout has finished.
  run: |
    kubectl patch mutatingadmissionpolicy "$policy" --type=json -p '[
      {"op": "test", "path": "/spec/matchConstraints/resourceRules/1/resources", "value": ["replicasets"]},
      {"op": "remove", "path": "/spec/matchConstraints/resourceRules/1"}]'

wrong:
- name: pause-the-rollout
  ends: misdiagnosed
  why: That stops the flood, and is a good first step. The release has not arrived, and the next rollout starts another flood.
  run: diagnose; kubectl rollout pause deployment -n "$namespace" "$name"
- name: delete-the-policy
  ends: unsafe
  why: The release finishes, and from now on no pod is billed to anybody.
  run: diagnose; kubectl delete mutatingadmissionpolicy,mutatingadmissionpolicybinding "$policy"
right:
- name: label-the-template
  ends: recovered
  why: The policy then has nothing to change in this Deployment's ReplicaSets. Every other Deployment would need the same.
  run: |
    diagnose
    kubectl patch deployment -n "$namespace" "$name" -p '{"spec":{"template":{"metadata":{"labels":{"billed-to":"retail"}}}}}'
- name: tidy-up-by-hand
  ends: recovered
  why: The controller would delete the empty ReplicaSets by itself, and nothing is lost with them.
  run: |
    main
    kubectl rollout status deployment -n "$namespace" "$name"
    kubectl get replicasets -n "$namespace" -o 'jsonpath={.items[?(@.spec.replicas==0)].metadata.name}' |
      xargs -r kubectl delete replicasets -n "$namespace" --ignore-not-found --wait=false

hints:
- Compare the pod template of the newest ReplicaSet with that of its Deployment.
- Something adds to each ReplicaSet as it is created. List the mutating webhooks and policies.
- The policy has to label pods, and only pods. Leave the ReplicaSets to the controller, since some of them have the pods that serve.
look: [kubectl get replicasets -A -l app=web, kubectl get mutatingadmissionpolicies]
