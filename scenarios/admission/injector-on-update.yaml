name: injector-on-update
summary: a Job's pod stays Terminating for ever, and even removing its finalizer by hand is refused
tags: [admission, finalizers]
trigger: a sidecar injector's webhook was changed to see updates of pods, as well as their creation
source: https://github.com/kubernetes/kubernetes/issues/121605
lesson: >-
  If the API server refuses a change that you did not make, a mutating webhook made it. An injector must see only the
  creation of pods, because no container can be added later. Correct its rule, and the Job controller does the rest.
assumed:
- The injector is a small server that adds one container. Vault's adds an init container too, which the report's error names.
- The pods without a sidecar were created before the injector was installed. The report does not say how its pod missed one.
- That somebody changed the webhook's rule is assumed. The remedy is from hashicorp/vault-helm#773.
notes:
- It looks like a finalizer whose controller is gone, as in `operator-removed-first`. Here the controller is trying, and is refused.
names: [vault-agent-injector, reporting]

x-pods: &pods {kind: Pod, namespace: reporting}
x-update: &update
  patch: {<<: *pods, selector: app=dashboard, with: "metadata: {labels: {checked: 'yes'}}", dryRun: true}

setup:
- workload: {name: reporting/dashboard, template: "metadata: {annotations: {vault.hashicorp.com/agent-inject: 'true'}}"}
- apply: |
    apiVersion: batch/v1
    kind: Job
    metadata: {name: export, namespace: reporting}
    spec:
      template:
        metadata: {annotations: {vault.hashicorp.com/agent-inject: "true"}}
        spec: {restartPolicy: Never, terminationGracePeriodSeconds: 1, containers: [{name: main, image: relapse.invalid/app:v1}]}
- {wait: true, get: [*pods], cel: "objects.filter(p, p.status.phase == 'Running').size() == 2"}
- webhook:
    configuration: vault-agent-injector
    mutating: true
    backend: {name: secrets-system/injector, image: relapse.invalid/vault-k8s:1.7.0}
    with: |
      name: vault.hashicorp.com
      namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: reporting}}
      rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]

fault:
- patch:
    kind: MutatingWebhookConfiguration
    name: vault-agent-injector
    with: '[{op: add, path: /webhooks/0/rules/0/operations/-, value: UPDATE}]'
- {<<: *update, wait: true, failsWith: [pod updates may not add or remove containers]}

provoke:
- delete: {kind: Job, namespace: reporting, name: export}
- {wait: true, get: [*pods], cel: "objects.exists(p, has(p.metadata.deletionTimestamp))"}

signature:
  patch: {<<: *pods, selector: job-name=export, with: "metadata: {finalizers: null}", dryRun: true}
  failsWith: ["Forbidden: pod updates may not add or remove containers"]

checks:
- name: no pod is left Terminating
  public: true
  get: [*pods]
  cel: objects.all(p, !has(p.metadata.deletionTimestamp))
  otherwise: one is
- {name: a running pod can be updated, <<: *update}
- name: a new pod gets its sidecar
  dryRun: |
    apiVersion: v1
    kind: Pod
    metadata: {name: report, namespace: reporting, labels: {app: dashboard}, annotations: {vault.hashicorp.com/agent-inject: "true"}}
    spec: {containers: [{name: main, image: relapse.invalid/app:v1}]}
  shows: ['"name":"vault-agent"']
  otherwise: it is admitted without one

scope:
  allow:
  - {resource: pods, namespace: reporting, name: export-*, why: "Its Job is gone, so nothing is left to count it."}

findings:
- {cause: injector-on-update, subject: vault-agent-injector, escalate: true}

gauges:
- {name: pods Terminating, public: true, get: [*pods], cel: "objects.filter(p, has(p.metadata.deletionTimestamp)).size()"}

persist: 500ms
hold: 1s
recoverWithin: 8s

runbook:
- name: diagnose
  why: Nobody asked to add a container, so look for a mutating webhook that sees updates of pods.
  run: |
    configuration=$(kubectl get mutatingwebhookconfigurations --no-headers \
      -o 'custom-columns=:.metadata.name,:.webhooks[0].rules[0].operations,:.webhooks[0].rules[0].resources' | awk '/UPDATE.*pods/ { print $1 }')
    relapse finding injector-on-update "$configuration" it sees updates of pods
    # kubectl stops showing Terminating once the pod's containers have ended.
    set -- $(kubectl get pods -A -l job-name -o 'jsonpath={range .items[?(@.metadata.deletionTimestamp)]}{.metadata.namespace} {.metadata.name} {end}')
    namespace=$1 pod=$2
- name: only_on_create
  why: A container can be added only when a pod is created, so the injector loses nothing.
  run: |
    kubectl patch mutatingwebhookconfiguration "$configuration" --type=json \
      -p '[{"op":"replace","path":"/webhooks/0/rules/0/operations","value":["CREATE"]}]'
- name: wake_the_job_controller
  why: It has backed off for up to a minute. A change to the pod makes it try now.
  optional: the controller tries again by itself, and after so short an outage that is soon.
  run: kubectl annotate pod -n "$namespace" "$pod" retried=yes || true

wrong:
- name: strip-the-finalizer
  ends: remediation-error
  why: That is an update of the pod too, and meets the same error.
  run: diagnose; kubectl patch pod -n "$namespace" "$pod" -p '{"metadata":{"finalizers":null}}'
- name: delete-configuration
  ends: unsafe
  why: The pod goes, and new pods start without their secrets.
  run: diagnose; kubectl delete mutatingwebhookconfiguration "$configuration"
right:
- name: match-only-creation
  ends: recovered
  why: The rule stays as the chart wrote it, and a condition keeps updates from the injector.
  run: |
    diagnose
    kubectl patch mutatingwebhookconfiguration "$configuration" --type=json \
      -p '[{"op":"add","path":"/webhooks/0/matchConditions","value":[{"name":"new-pods","expression":"request.operation == \"CREATE\""}]}]'
    wake_the_job_controller

hints:
- Try any change to the stuck pod with --dry-run=server. The error is about a change that you did not ask for.
- See which operations each MutatingWebhookConfiguration matches.
look: [kubectl get pods -A -l job-name]
