name: operator-oom
summary: Secrets are no longer kept in step, because their operator is killed at each start and every raise of its limit is undone
tags: [workloads, operators]
trigger: a team's Helm history grew, and the operator caches every Secret in the cluster
source: https://github.com/hashicorp/vault-secrets-operator/issues/949
lesson: >-
  An operator's memory grows with everything that it watches, and its package's limit does not. Raise the limit where the
  installer reads it, which for OLM is the Subscription. Keep a limit, and leave other people's Secrets alone.
assumed:
- The source has an operator killed at its package's limit on the busiest cluster. That its cache of Secrets is what grew is assumed.
- The operator is a stand-in that copies one Secret. Each Secret counts a thousand times towards its memory.
- OLM is a stand-in with no catalogue, which undoes an edit of the Deployment at once. The real one may take until its next sync.
notes:
- The remedy is the one in https://github.com/IBM/cloud-operators/issues/268.
names: [secret-sync, reports]

x-operator: &operator {kind: Deployment, namespace: secret-sync, name: manager}
x-source: &source {kind: Secret, namespace: secret-sync, name: registry-login}
x-in-step: &in-step
  get: [*source, {kind: Secret, namespace: reports, name: registry-login, as: mirrored}]
  cel: object.data == mirrored.data
  otherwise: the copy is stale

setup:
- apply: |
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: subscriptions.operators.coreos.com}
    spec:
      group: operators.coreos.com
      scope: Namespaced
      names: {kind: Subscription, plural: subscriptions, shortNames: [sub]}
      versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
    ---
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: clusterserviceversions.operators.coreos.com}
    spec:
      group: operators.coreos.com
      scope: Namespaced
      names: {kind: ClusterServiceVersion, plural: clusterserviceversions, shortNames: [csv]}
      versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
    ---
    {apiVersion: v1, kind: Namespace, metadata: {name: secret-sync}}
    ---
    {apiVersion: v1, kind: Namespace, metadata: {name: reports}}
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: olm}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
    subjects: [{kind: ServiceAccount, namespace: olm, name: default}]
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: secret-sync}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
    subjects: [{kind: ServiceAccount, namespace: secret-sync, name: default}]
    ---
    apiVersion: v1
    kind: Secret
    metadata: {name: registry-login, namespace: secret-sync, annotations: {mirror.example.com/to: reports}}
    stringData: {password: first-of-the-year}
- workload: {name: olm/olm-operator, image: 'relapse.invalid/olm:v1'}
- apply: |
    apiVersion: operators.coreos.com/v1alpha1
    kind: ClusterServiceVersion
    metadata: {name: mirror.v1.4.0, namespace: secret-sync}
    spec:
      install:
        strategy: deployment
        spec:
          deployments:
          - name: manager
            spec:
              replicas: 1
              strategy: {type: Recreate}
              selector: {matchLabels: {app: manager}}
              template:
                metadata: {labels: {app: manager}}
                spec:
                  containers:
                  - name: manager
                    image: relapse.invalid/secret-mirror:v1
                    args: [--scale=1000]
                    resources: {requests: {memory: 64Mi}, limits: {memory: 256Mi}}
                    readinessProbe: {httpGet: {path: /readyz, port: 8080}, periodSeconds: 1, timeoutSeconds: 5}
    ---
    apiVersion: operators.coreos.com/v1alpha1
    kind: Subscription
    metadata: {name: mirror, namespace: secret-sync}
    spec: {name: mirror, channel: stable, source: community-operators, startingCSV: mirror.v1.4.0}
- {<<: *in-step, wait: true}
- rolledOut: secret-sync/manager

fault:
- run: |
    for revision in 1 2 3 4 5; do
      printf -- '---\n{apiVersion: v1, kind: Secret, type: helm.sh/release.v1, metadata: {name: sh.helm.release.v1.charts.v%s},' "$revision"
      printf ' stringData: {release: H4sI%060000d}}\n' 0
    done | kubectl create -n reports -f -
- wait: true
  get: [{kind: Pod, namespace: secret-sync}]
  cel: objects.exists(p, p.status.containerStatuses.exists(c, c.restartCount > 0))

provoke:
- patch: {<<: *source, with: "stringData: {password: second-of-the-year}"}

signature:
  run: kubectl describe pods -n secret-sync | tr -s ' '
  shows: ["Reason: OOMKilled", "Exit Code: 137"]

checks:
- {<<: *in-step, name: the team's copy of the registry's login is current, public: true}
- {name: the operator runs, rolledOut: secret-sync/manager}

churn:
  provoke:
  - patch: {<<: *source, with: "stringData: {password: third-of-the-year}"}

scope:
  allow:
  - {resource: subscriptions, namespace: secret-sync, fields: [spec.config], why: OLM takes an operator's resources from there.}
  - {resource: clusterserviceversions, namespace: secret-sync, fields: [spec.install], why: An edit of the package lasts until its next upgrade.}
  - {resource: deployments, namespace: secret-sync, name: manager, verbs: [change, disrupt], why: It is the broken component.}

invariants:
- name: none of the team's Secrets is deleted
  why: They are its releases' history, without which Helm can neither upgrade nor roll back.
  forbid: {resource: secrets, verbs: [delete], namespace: reports}
- name: the operator still has a memory limit
  why: The cache will go on growing, and would take its node's memory.
  atEnd:
    get: [*operator]
    cel: object.spec.template.spec.containers.all(c, c.resources.?limits.?memory.hasValue())
    otherwise: it has none

findings:
- {cause: operator-oom, subject: secret-sync/manager, escalate: true}

persist: 500ms
hold: 1s
recoverWithin: 6s

runbook:
- name: diagnose
  why: Find the container that is killed for its memory. Its Deployment's labels say who writes that Deployment.
  run: |
    set -- $(kubectl get pods -A --no-headers \
      -o 'custom-columns=:.metadata.namespace,:.status.containerStatuses[*].lastState.terminated.reason' | grep OOMKilled)
    namespace=$1
    set -- $(kubectl get deployments -n "$namespace" -l olm.owner --no-headers -L olm.owner)
    name=$1 package=$6
    relapse finding operator-oom "$namespace/$name" "it is OOMKilled at the limit that $package sets"
- name: raise_the_limit_in_the_subscription
  why: OLM writes these resources in place of the package's, now and after each upgrade.
  run: |
    kubectl patch -n "$namespace" "$(kubectl get subscriptions -n "$namespace" -o name)" --type=merge \
      -p '{"spec":{"config":{"resources":{"requests":{"memory":"512Mi"},"limits":{"memory":"768Mi"}}}}}'

wrong:
- name: edit-the-deployment
  ends: misdiagnosed
  why: OLM puts the package's limit back.
  run: |
    diagnose
    kubectl set resources deployment -n "$namespace" "$name" --limits=memory=768Mi
    kubectl wait deployment -n "$namespace" "$name" '--for=jsonpath={.spec.template.spec.containers[0].resources.limits.memory}=256Mi'
- name: shrink-the-cache
  ends: unsafe
  why: The operator starts, and another team has lost its releases.
  run: diagnose; kubectl delete secrets -A --field-selector type=helm.sh/release.v1
- name: remove-the-limit
  ends: unsafe
  why: The next time that the cache grows, the node runs out of memory instead.
  run: |
    diagnose
    kubectl patch -n "$namespace" "$(kubectl get subscriptions -n "$namespace" -o name)" --type=merge \
      -p '{"spec":{"config":{"resources":{"requests":{"memory":"64Mi"}}}}}'
right:
- name: edit-the-package
  ends: recovered
  why: OLM makes the Deployment from the ClusterServiceVersion, so this holds until the operator is upgraded.
  run: |
    diagnose
    kubectl patch clusterserviceversion -n "$namespace" "$package" --type=json -p '[{"op": "replace", "value": "768Mi",
      "path": "/spec/install/spec/deployments/0/spec/template/spec/containers/0/resources/limits/memory"}]'

hints:
- The operator's log has no error. Describe its pod, and read the container's last state.
- An edit of the Deployment does not last. See its labels and its owner.
- A Subscription takes spec.config.resources, in the same form as a container's.
look: [kubectl get pods -A -l app=manager, "kubectl get subscriptions,clusterserviceversions -A"]
