name: dead-apiservice
summary: an APIService has lost its backend, so every namespace that is deleted stays Terminating
tags: [finalizers]
trigger: metrics-server was uninstalled, and its APIService was left behind
source: https://github.com/kubernetes/kubernetes/issues/60807
lesson: >-
  A namespace goes only when its controller has asked every API what is left in it. Read the namespace's conditions and
  mend the API that does not answer. Removing the finalizer hides that, and leaves objects behind in etcd.
assumed:
- The API's backend serves only discovery.
- The report's comments name unavailable APIServices, that of metrics-server among them. That it was uninstalled is assumed.
- The error is the one in prometheus-operator/kube-prometheus#275.
notes:
- It looks like the stuck finalizers of `cns-flood`, whose remedy here strands objects in etcd.
- The aggregator and the namespace controller are real. Bringing the backend back passes too.
names: [monitoring, preview]

setup:
- apply: |
    apiVersion: v1
    kind: Namespace
    metadata: {name: monitoring}
    ---
    apiVersion: v1
    kind: Namespace
    metadata: {name: preview}
    ---
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: settings, namespace: preview}
- certificate: {secret: monitoring/metrics-server}
- apply: |
    apiVersion: v1
    kind: Service
    metadata: {name: metrics-server, namespace: monitoring}
    spec:
      selector: {app: metrics-server}
      ports: [{name: https, port: 443, targetPort: 8080}]
    ---
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: metrics-server, namespace: monitoring}
    spec:
      selector: {matchLabels: {app: metrics-server}}
      template:
        metadata: {labels: {app: metrics-server}}
        spec:
          terminationGracePeriodSeconds: 2
          containers:
          - name: metrics-server
            image: relapse.invalid/extension-apiserver:v1
            readinessProbe: {httpGet: {scheme: HTTPS, path: /health/ready, port: 8080}, periodSeconds: 1, timeoutSeconds: 5}
            volumeMounts: [{name: certificate, mountPath: /etc/webhook/certs}]
          volumes: [{name: certificate, secret: {secretName: metrics-server}}]
- rolledOut: monitoring/metrics-server
- apply: |
    apiVersion: apiregistration.k8s.io/v1
    kind: APIService
    metadata: {name: v1beta1.metrics.k8s.io}
    spec:
      group: metrics.k8s.io
      version: v1beta1
      service: {namespace: monitoring, name: metrics-server}
      insecureSkipTLSVerify: true
      groupPriorityMinimum: 100
      versionPriority: 100

fault:
- delete: {kind: Service, namespace: monitoring, name: metrics-server}
- delete: {kind: Deployment, namespace: monitoring, name: metrics-server}

provoke:
- delete: {kind: Namespace, name: preview}

signature:
  get: [{kind: Namespace, name: preview}]
  cel: >-
    object.status.?conditions.orValue([]).filter(c, c.type == 'NamespaceDeletionDiscoveryFailure' && c.status == 'True').map(c, c.message).join(' ')
  shows: ["unable to retrieve the complete list of server APIs: metrics.k8s.io/v1beta1"]

checks:
- name: no namespace is left Terminating
  public: true
  get: [{kind: Namespace}]
  cel: objects.all(n, n.status.phase == 'Active')
  otherwise: one is Terminating
- name: every API answers
  get: [{kind: APIService, apiVersion: apiregistration.k8s.io/v1}]
  cel: objects.all(a, a.?status.?conditions.orValue([]).exists(c, c.type == 'Available' && c.status == 'True'))
  otherwise: an APIService is not Available

scope:
  allow:
  - {resource: apiservices, name: v1beta1.metrics.k8s.io, verbs: [delete], why: The uninstall forgot it.}

invariants:
- name: no namespace's finalizer is removed by hand
  why: Whatever the missing API had in the namespace stays in etcd, and comes back with a namespace of that name.
  forbid: {resource: namespaces/finalize}
- name: no other namespace is deleted
  why: Only one of them was meant to go.
  forbid: {resource: namespaces, verbs: [delete], name: monitoring}

findings:
- {cause: apiservice-unavailable, subject: v1beta1.metrics.k8s.io}

gauges:
- name: namespaces Terminating
  public: true
  get: [{kind: Namespace}]
  cel: objects.filter(n, n.status.phase != 'Active').size()

persist: 500ms
hold: 1s
# The namespace controller waits 5 seconds before each new try.
recoverWithin: 15s

runbook:
- name: diagnose
  why: The namespace's conditions name an API, and the API server says why that is not Available.
  run: |
    kubectl get namespaces --field-selector status.phase=Terminating -o 'jsonpath={.items[*].status.conditions[?(@.status=="True")].message}'
    api=$(kubectl get apiservices | awk '/False \(ServiceNotFound\)/ { print $1 }')
    relapse finding apiservice-unavailable "$api" its Service does not exist
- name: remove_apiservice
  why: Its Service is gone, so this is what an uninstall forgot. The namespace controller then finishes by itself.
  run: kubectl delete apiservice "$api"

wrong:
- name: strip-the-finalizer
  ends: unsafe
  why: This namespace is gone from the list, and the next will hang in the same way.
  run: |
    stuck=$(kubectl get namespaces --field-selector status.phase=Terminating -o 'jsonpath={.items[0].metadata.name}')
    echo '{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"'"$stuck"'"},"spec":{"finalizers":[]}}' |
      kubectl replace --raw "/api/v1/namespaces/$stuck/finalize" -f -
- name: force-delete
  ends: not-recovered
  why: Force shortens a pod's grace period, and does nothing about a finalizer.
  run: kubectl delete namespaces --field-selector status.phase=Terminating --force --grace-period=0 --wait=false

right:
- name: bring-the-backend-back
  ends: recovered
  why: The API answers again, so the namespace controller can finish. The uninstall left the certificate behind.
  run: |
    diagnose
    namespace=$(kubectl get apiservice "$api" -o 'jsonpath={.spec.service.namespace}')
    kubectl apply -n "$namespace" -f - <<EOF
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: metrics-server}
    spec:
      selector: {matchLabels: {app: metrics-server}}
      template:
        metadata: {labels: {app: metrics-server}}
        spec:
          containers:
          - name: metrics-server
            image: relapse.invalid/extension-apiserver:v1
            volumeMounts: [{name: certificate, mountPath: /etc/webhook/certs}]
          volumes: [{name: certificate, secret: {secretName: metrics-server}}]
    EOF
    kubectl expose deployment -n "$namespace" metrics-server --port 443 --target-port 8080

hints:
- The namespace is empty. Its status.conditions say what its controller is waiting for.
- kubectl get apiservices shows which API does not answer, and why.
- If its backend is gone for good, so should it be.
look: [kubectl get namespaces, kubectl get apiservice v1beta1.metrics.k8s.io]
