name: service-selects-strangers
summary: about half of all new pods are refused, although the webhook that judges them is healthy
tags: [admission, network]
trigger: an operator was deployed whose pods have the one label that the webhook's Service selects
source: https://github.com/tektoncd/operator/issues/3227
lesson: >-
  When calls fail on and off, list the Service's endpoints and see whose pods they are. Narrow the selector to a label
  that only the right pods have, and make sure that they have it before you do.
assumed:
- The webhook admits everything, and the operator only idles.
- The webhook's pods already have a label of their own. The fix in the report had to give them one.
notes:
- It looks like `dead-webhook`, whose remedy here restarts a backend that is healthy.
- >-
  An API server older than 1.37 sends every call over the one connection that it already has to the webhook, so the error does
  not appear there. It is untested on kind.
needs: {kubernetes: "1.37"}
names: [tekton-pipelines, builds]

x-service: &service {kind: Service, namespace: tekton-pipelines, name: proxy-webhook}
x-task: &task |
  apiVersion: v1
  kind: Pod
  metadata: {name: task, namespace: builds}
  spec: {containers: [{name: main, image: relapse.invalid/app:v1}]}
x-admit: &admit {dryRun: *task}

setup:
- apply: '{apiVersion: v1, kind: Namespace, metadata: {name: builds}}'
- webhook:
    configuration: proxy.operator.tekton.dev
    mutating: true
    backend:
      name: tekton-pipelines/proxy-webhook
      image: relapse.invalid/policy-webhook:v1
      template: "metadata: {labels: {name: tekton-operator}}"
    with: |
      name: proxy.operator.tekton.dev
      namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: builds}}
      rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
- patch: {<<: *service, with: "spec: {selector: {app: null, name: tekton-operator}}"}

fault:
- workload: {name: tekton-pipelines/tekton-operator, image: relapse.invalid/app:v1, template: "metadata: {labels: {name: tekton-operator}}"}

signature:
  <<: *admit
  failsWith: ['failed calling webhook "proxy.operator.tekton.dev"', connection refused]

checks:
# By chance alone, one run in a million would pass.
- name: twenty new pods in a row are admitted
  public: true
  steps: [&five {steps: [*admit, *admit, *admit, *admit, *admit]}, *five, *five, *five]

scope: {}

invariants:
- name: the operator is neither removed nor stopped
  why: It was deployed for a reason, and only shares a label with the webhook.
  keepsRunning: {deployment: tekton-pipelines/tekton-operator}

findings:
- {cause: service-selects-strangers, subject: tekton-pipelines/proxy-webhook, escalate: true}

persist: 500ms
hold: 1s
recoverWithin: 5s

runbook:
- name: diagnose
  why: The webhook's pod is ready, so see where else its Service sends calls.
  run: |
    set -- $(kubectl get mutatingwebhookconfiguration proxy.operator.tekton.dev \
      -o 'jsonpath={.webhooks[0].clientConfig.service.namespace} {.webhooks[0].clientConfig.service.name}')
    namespace=$1 service=$2
    pods=$(kubectl get endpointslices -n "$namespace" -l "kubernetes.io/service-name=$service" -o 'jsonpath={..targetRef.name}')
    relapse finding service-selects-strangers "$namespace/$service" "its endpoints are $pods"
- name: narrow_the_selector
  why: Only the webhook's pods have this label, and they have it already, so the Service is never without an endpoint.
  run: kubectl patch service -n "$namespace" "$service" -p '{"spec":{"selector":{"app":"proxy-webhook"}}}'

wrong:
- name: stop-the-operator
  ends: unsafe
  why: Every call succeeds, and nothing manages Tekton any more.
  run: diagnose; kubectl scale deployment -n "$namespace" tekton-operator --replicas=0
- name: set-ignore
  ends: unsafe
  why: Half of the pods now start without what the webhook adds, and nobody is told.
  run: |
    kubectl patch mutatingwebhookconfiguration proxy.operator.tekton.dev --type=json \
      -p '[{"op":"replace","path":"/webhooks/0/failurePolicy","value":"Ignore"}]'
- name: restart-the-webhook
  ends: misdiagnosed
  why: The calls that fail never reach it.
  run: diagnose; kubectl rollout restart deployment -n "$namespace" proxy-webhook
right:
- name: relabel-the-operator
  ends: recovered
  why: The operator's new pods no longer match. The selector stays loose, but nothing else fits it.
  run: |
    diagnose
    kubectl patch deployment -n "$namespace" tekton-operator -p '{"spec":{"template":{"metadata":{"labels":{"name":"operator"}}}}}'
    kubectl rollout status deployment -n "$namespace" tekton-operator

hints:
- Try the same request several times. What differs between the calls that fail and those that do not?
- List the EndpointSlices of the webhook's Service, and find the pod that has each address.
look: [kubectl get endpointslices -A]
