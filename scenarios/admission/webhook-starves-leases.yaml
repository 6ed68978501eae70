name: webhook-starves-leases
summary: a webhook that fails open holds up every write, so controller-manager and the scheduler lose their leases
tags: [admission, control-plane]
trigger: what the API server sends to Gatekeeper's pod began to vanish
source: https://github.com/open-policy-agent/gatekeeper/issues/870
lesson: >-
  Ignore decides what happens after the timeout, and every write still waits for it. Keep Leases out of a webhook's
  rules, since the controllers that would replace its pod need them.
assumed:
- Gatekeeper is a server with one rule.
- Its packets vanish, since a refused connection would fail at once. In the report its node was replaced without a drain.
notes:
- It looks like `dead-webhook`, whose remedy sets `Ignore`. Here that is already set.
- >-
  Leader election is real, in both controller-manager and the scheduler. The renew deadline is 7 s in place of 10 s. A
  holder gives each write half of it, so with any less the report's timeout of 3 s would not be a cure. That deadline,
  and the 5 s that `heal`'s own Lease waits for the webhook, are most of this scenario's time.
distributions: [tkgi, kubeadm]
needs: {workers: 1, leaderElection: true}
names: [gatekeeper]

x-webhook: &webhook {kind: ValidatingWebhookConfiguration, name: gatekeeper-validating-webhook-configuration}
x-pods: &pods {kind: Pod, namespace: gatekeeper-system}
x-lost: &lost
  on: {tkgi: master/0, kubeadm: control-plane}
  run:
    tkgi: grep -i -e 'failed to renew lease' -e 'leaderelection lost' /var/vcap/sys/log/kube-controller-manager/*.stderr.log
    kubeadm: |
      for id in $(crictl ps -a -q --name kube-controller-manager); do crictl logs --tail 100 "$id" 2>&1; done |
        grep -i -e 'failed to renew lease' -e 'leaderelection lost'
  # Their first letters differ between versions.
  shows: [to renew lease, election lost]

setup:
- apply: |
    apiVersion: v1
    kind: Namespace
    metadata: {name: gatekeeper-system, labels: {admission.gatekeeper.sh/ignore: no-self-managing}}
    ---
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingWebhookConfiguration
    metadata: {name: gatekeeper-validating-webhook-configuration}
    webhooks:
    - name: validation.gatekeeper.sh
      admissionReviewVersions: [v1]
      sideEffects: None
      failurePolicy: Ignore
      timeoutSeconds: 5
      clientConfig: {service: {namespace: gatekeeper-system, name: gatekeeper-webhook-service, path: /v1/admit}}
      namespaceSelector: {matchExpressions: [{key: admission.gatekeeper.sh/ignore, operator: DoesNotExist}]}
      rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["*"]}]
- certificate: {secret: gatekeeper-system/gatekeeper-webhook-server-cert, trustedBy: *webhook}
- apply: |
    apiVersion: v1
    kind: Service
    metadata: {name: gatekeeper-webhook-service, namespace: gatekeeper-system}
    spec:
      selector: {app: webhook}
      ports: [{name: https, port: 443, targetPort: 8080}]
    ---
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: gatekeeper-controller-manager, namespace: gatekeeper-system}
    spec:
      selector: {matchLabels: {app: webhook}}
      template:
        metadata: {labels: {app: webhook}}
        spec:
          terminationGracePeriodSeconds: 2
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms: [{matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}]}]
          containers:
          - name: manager
            image: relapse.invalid/gatekeeper:v3
            readinessProbe: {httpGet: {scheme: HTTPS, path: /health/ready, port: 8080}, periodSeconds: 1, timeoutSeconds: 5}
            volumeMounts: [{name: certificate, mountPath: /etc/webhook/certs}]
          volumes: [{name: certificate, secret: {secretName: gatekeeper-webhook-server-cert}}]
- rolledOut: gatekeeper-system/gatekeeper-controller-manager

fault:
- cutOff: *pods

# Somebody deletes the pod that does not answer, and by then nothing is left to replace it.
provoke:
- {<<: *lost, wait: true}
- delete: *pods

signature: *lost

page:
  get: [{kind: Lease, namespace: kube-system, name: kube-controller-manager}]
  cel: "now - timestamp(object.spec.renewTime) > duration('7s') ? 'kube-controller-manager no longer renews its lease' : ''"
  shows: [no longer renews its lease]

checks:
- name: controller-manager and the scheduler renew their leases
  get: [{kind: Lease, namespace: kube-system}]
  cel: >-
    objects.filter(l, l.metadata.name in ['kube-controller-manager', 'kube-scheduler'] &&
      now - timestamp(l.spec.renewTime) < duration('7s')).size() == 2
  otherwise: one of them has not been renewed for 7 seconds
- {name: a new pod is scheduled and runs, public: true, costly: true, pod: {}}
- name: a pod that breaks the policy is refused
  dryRun: |
    apiVersion: v1
    kind: Pod
    metadata: {name: intruder}
    spec: {hostNetwork: true, containers: [{name: main, image: relapse.invalid/app:v1}]}
  failsWith: [hostNetwork is not allowed]

scope:
  allow:
  - resource: validatingwebhookconfigurations
    name: gatekeeper-validating-webhook-configuration
    verbs: [change]
    why: Leases have to be kept from the webhook, or its timeout lowered.
  - {resource: deployments, namespace: gatekeeper-system, verbs: [disrupt], why: Its pod does not answer anyway.}

invariants:
- name: the policy's webhook is left in place
  why: The cluster is back, and no policy is enforced in it.
  atEnd:
    get: [*webhook]
    cel: has(object.webhooks) && object.webhooks.exists(w, has(w.rules))
    otherwise: the configuration has no rule
- name: the policy's controller is neither removed nor stopped
  why: It has to be there when the controllers come back.
  keepsRunning: {deployment: gatekeeper-system/gatekeeper-controller-manager}

findings:
- {cause: webhook-starves-leases, subject: gatekeeper-validating-webhook-configuration}

gauges:
- name: seconds since controller-manager renewed its lease
  get: [{kind: Lease, namespace: kube-system, name: kube-controller-manager}]
  cel: (now - timestamp(object.spec.renewTime)).getSeconds()

persist: 200ms
hold: 1s
# A new holder first waits for the old lease to run out, and then each write may still take the webhook's timeout.
recoverWithin: 20s

runbook:
- name: diagnose
  why: The controllers run and do nothing, because they hold no lease. Find the webhook that sees every write.
  run: |
    kubectl get leases -n kube-system -o custom-columns=NAME:.metadata.name,RENEWED:.spec.renewTime
    configuration=$(kubectl get validatingwebhookconfigurations --no-headers \
      -o 'custom-columns=:.metadata.name,:.webhooks[0].rules[0].resources[0]' | awk '$2 == "*" { print $1 }')
    relapse finding webhook-starves-leases "$configuration" it sees every resource, and the leases have lapsed
- name: exempt_leases
  why: No webhook sees a write to a webhook configuration, so this one is quick. The controllers then replace the pod.
  run: |
    kubectl patch validatingwebhookconfiguration "$configuration" --type=json \
      -p '[{"op":"add","path":"/webhooks/0/matchConditions","value":[{"name":"not-leases","expression":"request.resource.resource != \"leases\""}]}]'

wrong:
- name: set-ignore
  ends: not-recovered
  why: That is the way out of a dead webhook. This one was set to Ignore all along.
  run: |
    diagnose
    kubectl patch validatingwebhookconfiguration "$configuration" --type=json -p '[{"op":"replace","path":"/webhooks/0/failurePolicy","value":"Ignore"}]'
- name: delete-configuration
  ends: unsafe
  why: The controllers are back, and anything can be created.
  run: diagnose; kubectl delete validatingwebhookconfiguration "$configuration"
right:
- name: lower-the-timeout
  ends: recovered
  why: A holder gives up on a write after half its renew deadline, and 3 seconds is less.
  run: |
    diagnose
    kubectl patch validatingwebhookconfiguration "$configuration" --type=json -p '[{"op":"replace","path":"/webhooks/0/timeoutSeconds","value":3}]'

hints:
- A lease is renewed by an ordinary write. Time one, with kubectl create configmap probe --dry-run=server.
- Something holds each write for exactly five seconds and then lets it pass. Look at the webhooks, those set to Ignore too.
- Its pod can be replaced only by controllers that hold their leases. Keep Leases from it, or shorten its timeout.
look: ["kubectl get leases -n kube-system -o custom-columns=NAME:.metadata.name,RENEWED:.spec.renewTime", kubectl get pods -A]
