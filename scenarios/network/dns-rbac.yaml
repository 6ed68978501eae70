name: dns-rbac
summary: after an upgrade CoreDNS runs and never gets ready, so no name resolves
tags: [network, dns, upgrades]
trigger: an upgrade replaced CoreDNS's pods, under a ClusterRole from before CoreDNS watched EndpointSlices
source: https://github.com/coredns/coredns/issues/5495
lesson: >-
  A "forbidden" names the account, the verb, the resource and its API group. Grant exactly that, with watch beside list.
  The group is easy to get wrong, and RBAC accepts a rule for a resource that does not exist.
assumed:
- There is one version of CoreDNS here, so the fault puts the older role under it. In the report the role stayed and the version changed.
- No old pod is left to answer, as in the report, where every workload began to crash.
- The reporter went back to the older version. The grant is from coredns/helm#9.
notes:
- It looks like `bad-corefile` and `kube-dns-overlay`, whose restart of CoreDNS here starts a pod with the same permissions.
- CoreDNS and RBAC are real. CoreDNS repeats a refused request ever more slowly, in the end up to a minute apart.
- On kind, as in production, client-go writes the refusal with its quotes escaped. On the embedded backend they are plain.
names: [shop]

x-pods: &pods {kind: Pod, namespace: kube-system, selector: k8s-app=kube-dns}

setup:
- together:
  - install: dns
  - workload: {name: shop/web, service: true}
# Only a headless Service's answer comes from EndpointSlices.
- apply: |
    apiVersion: v1
    kind: Service
    metadata: {name: peers, namespace: shop}
    spec: {clusterIP: None, selector: {app: web}, ports: [{port: 8080}]}

fault:
- patch:
    kind: ClusterRole
    name: kube-dns
    with: 'rules: [{apiGroups: [""], resources: [endpoints, services, pods, namespaces], verbs: [list, watch]}]'
- delete: *pods
- wait: true
  get: [*pods]
  cel: objects.size() == 1 && objects.all(p, !has(p.metadata.deletionTimestamp) && p.status.phase == 'Running')

signature:
  run: kubectl logs -n kube-system -l k8s-app=kube-dns --tail 100 | tr -d '\\'
  shows:
  - endpointslices.discovery.k8s.io is forbidden
  - cannot list resource "endpointslices" in API group "discovery.k8s.io" at the cluster scope

page: {in: shop/web, run: curl -fsS http://web.shop.svc.cluster.local, failsWith: [Could not resolve host]}

checks:
- name: the shop resolves a Service, and the pods of a headless one
  public: true
  in: shop/web
  run: curl -fsS -o /dev/null http://web.shop.svc.cluster.local http://peers.shop.svc.cluster.local:8080

scope: {}

findings:
- {cause: dns-rbac, subject: kube-system/kube-dns}

gauges:
- name: DNS pods ready
  public: true
  get: [{kind: Deployment, namespace: kube-system, name: kube-dns}]
  cel: object.status.?readyReplicas.orValue(0)

persist: 500ms
hold: 1s
recoverWithin: 15s

runbook:
- name: diagnose
  why: The pod runs, so read its log. The refusal names the resource and its group.
  run: |
    error=$(kubectl logs -n kube-system -l k8s-app=kube-dns --tail 100 | grep 'is forbidden' | tail -n 1 | tr -d '\\')
    resource=$(echo "$error" | sed 's/.*resource "\([^"]*\)".*/\1/')
    group=$(echo "$error" | sed 's/.*API group "\([^"]*\)".*/\1/')
    relapse finding dns-rbac kube-system/kube-dns "$error"
- name: grant
  why: CoreDNS lists that resource once, and then watches it. It needs no other verb.
  run: |
    kubectl patch clusterrole kube-dns --type=json \
      -p '[{"op":"add","path":"/rules/-","value":{"apiGroups":["'"$group"'"],"resources":["'"$resource"'"],"verbs":["list","watch"]}}]'
- name: replace_the_pods
  why: No pod is serving, so nothing is lost, and a new one does not wait out the back-off.
  optional: the pod that is there asks again by itself, after a few seconds at first.
  run: kubectl delete pods -n kube-system -l k8s-app=kube-dns --wait=false

wrong:
- name: bind-cluster-admin
  ends: unsafe
  why: Names resolve, and a server that every pod can reach now owns the cluster.
  run: |
    kubectl create clusterrolebinding dns-admin --clusterrole cluster-admin --serviceaccount kube-system:kube-dns
    replace_the_pods
- name: grant-in-the-core-group
  ends: not-recovered
  why: Endpoints are in the core group, and EndpointSlices are not. Amazon's guide to this upgrade once had a wrong group too.
  run: diagnose; group=; grant; replace_the_pods
- name: restart-coredns
  ends: not-recovered
  why: The new pod has the same account.
  run: diagnose; replace_the_pods
- name: grant-until-it-is-ready
  ends: relapsed
  why: The watch that is open goes on without the permission, and the next pod never gets ready.
  run: |
    main
    until kubectl wait pods -n kube-system -l k8s-app=kube-dns --for condition=Ready --timeout=2s; do sleep 0.2; done
    kubectl patch clusterrole kube-dns --type=json -p '[{"op":"remove","path":"/rules/1"}]'
right:
- name: bind-a-second-role
  ends: recovered
  why: It grants the same two verbs, and survives an add-on manager that writes the old role back.
  run: |
    diagnose
    kubectl create clusterrole coredns-slices --verb list,watch --resource "$resource.$group"
    kubectl create clusterrolebinding coredns-slices --clusterrole coredns-slices --serviceaccount kube-system:kube-dns
    replace_the_pods

hints:
- No name resolves, and the DNS pod runs and is not ready. What does its log say that it waits for?
- Compare the refusal in that log with the ClusterRole kube-dns. Mind the API group.
look: [kubectl get pods -n kube-system -l k8s-app=kube-dns]
