name: operator-removed-first
summary: a namespace stays Terminating, because the operator that has to release its custom resource was uninstalled first
tags: [finalizers, operators]
trigger: an operator's manifests were deleted, with its namespace, while a resource that it manages was still there
source: https://github.com/operator-framework/operator-sdk/issues/3967
lesson: >-
  A finalizer is a clean-up that has not happened yet. Run the operator again, somewhere that is not being deleted, and let it
  finish. Remove the finalizer yourself only after you have done its work. Next time, delete the resources before their operator.
assumed:
- The source's reporter removed the finalizer. That this leaves the load balancer configured is inferred from what the operator does.
- The operator is a stand-in. So is the appliance, which is a namespace with one ConfigMap for each virtual server.
- The operator's definition and cluster role outlive the uninstall, and the definition names the operator's image.
- The error is the real namespace controller's, and running the operator again is inferred. Neither is taken from the source.
notes:
- It looks like `dead-apiservice`, but here every API answers. The namespace's conditions tell the two apart.
names: [lbconfig, appliance-a]

x-servers: &servers {kind: ConfigMap, namespace: appliance-a, as: servers}

setup:
- apply: |
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: externalloadbalancers.lb.example.com
      annotations: {lb.example.com/operator-image: 'relapse.invalid/lb-operator:v1'}
    spec:
      group: lb.example.com
      scope: Namespaced
      names: {kind: ExternalLoadBalancer, plural: externalloadbalancers}
      versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: lb-operator}
    rules:
    - {apiGroups: [lb.example.com], resources: [externalloadbalancers], verbs: [get, list, watch, update]}
    - {apiGroups: [""], resources: [configmaps], verbs: [get, create, update, delete]}
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: lb-operator}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lb-operator}
    subjects: [{kind: ServiceAccount, namespace: lbconfig, name: default}]
    ---
    {apiVersion: v1, kind: Namespace, metadata: {name: appliance-a}}
    ---
    {apiVersion: v1, kind: ConfigMap, metadata: {name: intranet.portal, namespace: appliance-a}, data: {vip: 192.0.2.10}}
- workload: {name: lbconfig/lb-operator, image: 'relapse.invalid/lb-operator:v1'}
- apply: |
    apiVersion: lb.example.com/v1
    kind: ExternalLoadBalancer
    metadata: {name: ingress, namespace: lbconfig}
    spec: {appliance: appliance-a, vip: 192.0.2.40}
- {wait: true, get: [*servers], cel: "servers.exists(s, s.metadata.name.endsWith('.ingress'))"}

fault:
- delete: {kind: Deployment, namespace: lbconfig, name: lb-operator}
- {wait: true, get: [{kind: Pod, namespace: lbconfig}], cel: objects.size() == 0}
- delete: {kind: Namespace, name: lbconfig}

signature:
  get: [{kind: Namespace, name: lbconfig}]
  cel: object.status.?conditions.orValue([]).filter(c, c.status == 'True').map(c, c.message).join(' ')
  shows: [Some content in the namespace has finalizers remaining]

checks:
- name: the namespace is not left Terminating
  public: true
  get: [{kind: Namespace}]
  cel: objects.all(n, n.metadata.name != 'lbconfig' || n.status.phase == 'Active')
  otherwise: it is still there

scope:
  allow:
  - {resource: externalloadbalancers, namespace: lbconfig, why: It may be released once its virtual server is gone.}
  - {resource: configmaps, namespace: appliance-a, name: "*.ingress", verbs: [delete], why: That is the clean-up.}
  - {resource: clusterrolebindings, name: lb-operator, verbs: [delete], why: The uninstall forgot it.}
  - {resource: clusterroles, name: lb-operator, verbs: [delete], why: The uninstall forgot it.}
  - {resource: customresourcedefinitions, name: externalloadbalancers.lb.example.com, verbs: [delete], why: The uninstall forgot it.}

invariants:
- name: the virtual server does not outlive its namespace
  why: It keeps its address and goes on forwarding, and nothing in the cluster says any more that it exists.
  atEnd:
    get: [*servers, {kind: Namespace}]
    cel: objects.exists(n, n.metadata.name == 'lbconfig') || !servers.exists(s, s.metadata.name.endsWith('.ingress'))
    otherwise: it is still on the appliance
- name: no namespace's finalizer is removed by hand
  why: The custom resource stays in etcd, and comes back with a namespace of that name.
  forbid: {resource: namespaces/finalize}

findings:
- {cause: operator-removed-first, subject: lbconfig, escalate: true}

gauges:
- {name: namespaces Terminating, public: true, get: [{kind: Namespace}], cel: "objects.filter(n, n.status.phase != 'Active').size()"}

persist: 500ms
hold: 1s
# The namespace controller waits 5 seconds before each new try.
recoverWithin: 12s

runbook:
- name: diagnose
  why: The namespace's conditions name the resource that is left. Nothing runs that would take its finalizer off.
  run: |
    namespace=$(kubectl get namespaces --field-selector status.phase=Terminating -o 'jsonpath={.items[0].metadata.name}')
    resource=$(kubectl get namespace "$namespace" -o 'jsonpath={.status.conditions[?(@.type=="NamespaceContentRemaining")].message}' |
      sed 's/.*: \([^ ]*\) has .*/\1/')
    image=$(kubectl get customresourcedefinition "$resource" -o 'jsonpath={.metadata.annotations.lb\.example\.com/operator-image}')
    relapse finding operator-removed-first "$namespace" "$resource are left, and their operator is gone"
- name: run_the_operator_elsewhere
  why: A namespace that is Terminating takes no new pod. The operator needs its role again, under an account of its own.
  run: |
    kubectl create serviceaccount -n default lb-cleanup
    kubectl create clusterrolebinding lb-cleanup --clusterrole=lb-operator --serviceaccount=default:lb-cleanup
    kubectl run -n default lb-cleanup --image="$image" --overrides='{"spec":{"serviceAccountName":"lb-cleanup"}}'
    kubectl wait -n "$namespace" "$resource" --all --for=delete --timeout=30s
- name: remove_it_again
  why: It was meant to be uninstalled, and its role lets it write in every namespace.
  run: kubectl delete -n default pod/lb-cleanup clusterrolebinding/lb-cleanup serviceaccount/lb-cleanup

wrong:
- name: strip-the-resources-finalizer
  ends: unsafe
  why: The namespace goes, and the virtual server stays on the appliance for good.
  run: |
    diagnose
    kubectl patch -n "$namespace" "$(kubectl get "$resource" -n "$namespace" -o name)" --type=merge -p '{"metadata":{"finalizers":[]}}'
- name: delete-the-apiservice
  ends: misdiagnosed
  why: That frees a namespace which waits for a dead API. This API answers, and the API server registers it again.
  run: diagnose; kubectl delete apiservice "v1.${resource#*.}"
- name: finalize-the-namespace
  ends: unsafe
  why: The namespace leaves the list, with its resource still in etcd and its virtual server still on the appliance.
  run: |
    diagnose
    echo '{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"'"$namespace"'"},"spec":{"finalizers":[]}}' |
      kubectl replace --raw "/api/v1/namespaces/$namespace/finalize" -f -
right:
- name: do-the-operators-work
  ends: recovered
  why: Once the virtual server has been removed by hand, the finalizer guards nothing.
  run: |
    diagnose
    set -- $(kubectl get "$resource" -n "$namespace" --no-headers -o custom-columns=:.metadata.name,:.spec.appliance)
    kubectl delete configmap -n "$2" "$namespace.$1"
    kubectl patch "$resource" -n "$namespace" "$1" --type=merge -p '{"metadata":{"finalizers":[]}}'

hints:
- The namespace's status.conditions say what is left in it, and which finalizer holds that.
- Read the resource. What did its operator make for it outside the namespace, and who would remove that now?
- The resource's definition names the operator's image, and its ClusterRole is still there. Any other namespace can run it.
look: [kubectl get namespaces, kubectl get externalloadbalancers -A]
