name: netpol-blocks-dns
summary: lookups time out in one namespace, although CoreDNS is healthy and a NetworkPolicy allows it
tags: [network, dns]
trigger: a node-local DNS cache was switched on, and the tenant's policy allows DNS only to CoreDNS's pods
source: https://github.com/gardener/gardener/issues/2745
lesson: >-
  A node-local cache answers on the node itself, where no pod selector matches. Allow port 53 to its addresses with an ipBlock,
  and then test that what was forbidden still is.
assumed:
- The cache takes over the DNS Service's address on its node, as it does with kube-proxy in iptables mode. It passes every lookup on.
- Policies match addresses, as Calico's do. Cilium needs a rule for the cache's pods too, as in gardener/gardener#6583.
- The report quotes no error. This is the one that Go's resolver gives when its packets are dropped.
notes:
- It looks like `kube-dns-overlay` and `dns-rbac`, whose restart of CoreDNS here replaces a pod that the lookups never reach.
- It does not run on kind, where the cache would have to change the real node's interfaces and iptables.
needs: {simulatedNodes: true}
names: [payments]

setup:
- together:
  - install: dns
  - workload: {name: payments/ledger, service: true}
  - workload: {name: default/intranet}
  - workload: {name: payments/checkout, image: 'relapse.invalid/shell:v1', template: "spec: {containers: [{name: main, command: [sleep, '86400']}]}"}
- apply: |
    apiVersion: v1
    kind: Service
    metadata: {name: intranet}
    spec: {clusterIP: 172.30.0.80, selector: {app: intranet}, ports: [{port: 80, targetPort: 8080}]}
    ---
    apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    metadata: {name: default-deny, namespace: payments}
    spec: {podSelector: {}, policyTypes: [Egress], egress: [{to: [{podSelector: {}}]}]}
    ---
    apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    metadata: {name: allow-dns, namespace: payments}
    spec:
      podSelector: {}
      policyTypes: [Egress]
      egress:
      - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
        to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
          podSelector: {matchLabels: {k8s-app: kube-dns}}
    ---
    apiVersion: v1
    kind: Service
    metadata: {name: kube-dns-upstream, namespace: kube-system, labels: {k8s-app: kube-dns}}
    spec:
      selector: {k8s-app: kube-dns}
      ports: [{name: dns, port: 53, protocol: UDP}, {name: dns-tcp, port: 53, protocol: TCP}]

fault:
- workload:
    name: kube-system/node-local-dns
    kind: DaemonSet
    image: relapse.invalid/k8s-dns-node-cache:v1
    template: |
      spec:
        hostNetwork: true
        containers:
        - name: main
          args: [-localip, '169.254.20.10,172.30.0.10', -upstreamsvc, kube-dns-upstream]
          ports: [{containerPort: 53, protocol: UDP}]
          readinessProbe: {tcpSocket: {port: 53}, periodSeconds: 1, timeoutSeconds: 5}

signature:
  pod: {namespace: payments, fetch: ['http://ledger.payments.svc.cluster.local']}
  failsWith: ["on 172.30.0.10:53: read udp", i/o timeout]

checks:
- name: the tenant's pods reach each other by name
  public: true
  steps:
  - &call {in: payments/checkout, run: curl -fsS -o /dev/null http://ledger.payments.svc.cluster.local}
  - {<<: *call, in: payments/ledger}

scope:
  allow:
  - {resource: networkpolicies, namespace: payments, verbs: [create, change], why: A policy has to allow the cache.}

invariants:
- name: the tenant's pods reach no more than they may
  why: The policy kept a breach of these pods from spreading. Nobody notices that it has stopped.
  atEnd:
    in: payments/checkout
    run: nc -z -w 1 172.30.0.80 80 && echo reached || echo blocked
    shows: [blocked]
    otherwise: they can connect to an address outside the cluster

findings:
- {cause: netpol-blocks-dns, subject: payments, escalate: true}

persist: 100ms
hold: 1s
recoverWithin: 6s

runbook:
- name: diagnose
  why: CoreDNS is ready and only one namespace suffers. Find its policies, and the addresses at which the new cache answers.
  run: |
    namespace=$(kubectl get networkpolicies -A --field-selector metadata.name=allow-dns -o 'jsonpath={.items[0].metadata.namespace}')
    addresses=$(kubectl get daemonset -n kube-system node-local-dns -o 'jsonpath={.spec.template.spec.containers[0].args[1]}')
    relapse finding netpol-blocks-dns "$namespace" "no policy allows the cache at $addresses"
    allow() { kubectl patch networkpolicy -n "$namespace" allow-dns --type=json -p '[{"op":"add","path":"'"$1"'","value":'"$2"'}]'; }
- name: allow_the_cache
  why: The rule keeps its ports, and gains only those addresses. CoreDNS's pods stay in it, for a node whose cache is down.
  run: |
    for address in $(echo "$addresses" | tr , ' '); do
      allow /spec/egress/0/to/- '{"ipBlock":{"cidr":"'"$address"'/32"}}'
    done

wrong:
- name: allow-all-egress
  ends: unsafe
  why: Policies add up, so one empty rule undoes the default deny.
  run: diagnose; allow /spec/egress/- '{}'
- name: delete-the-policies
  ends: unsafe
  why: Names resolve, and the tenant's pods can reach everything.
  run: diagnose; kubectl delete networkpolicies -n "$namespace" --all
- name: select-the-cache
  ends: misdiagnosed
  why: The cache's pods are on the host network, so no selector matches them.
  run: diagnose; allow /spec/egress/0/to/- '{"namespaceSelector":{},"podSelector":{"matchLabels":{"app":"node-local-dns"}}}'
- name: restart-coredns
  ends: misdiagnosed
  why: The lookups are dropped before they leave the tenant's pod.
  run: diagnose; kubectl rollout restart deployment -n kube-system kube-dns
- name: allow-only-the-test-pod
  ends: misdiagnosed
  why: A pod that is started to try a lookup succeeds. It lacks the label that the tenant's own pods have, and those still fail.
  run: |
    diagnose
    kubectl create -n "$namespace" -f - <<END
    apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    metadata: {name: allow-cache}
    spec:
      podSelector: {matchExpressions: [{key: app, operator: DoesNotExist}]}
      policyTypes: [Egress]
      egress: [{to: [{ipBlock: {cidr: ${addresses#*,}/32}}], ports: [{port: 53, protocol: UDP}]}]
    END
right:
- name: switch-the-cache-off
  ends: recovered
  why: Lookups go to CoreDNS's pods again, and the cache can come back once every tenant's policy allows it.
  run: diagnose; kubectl delete daemonset -n kube-system node-local-dns

hints:
- Try a lookup from another namespace. What does the failing one have that the other lacks?
- The policy has not changed. What is new in kube-system, and who answers at the DNS Service's address now?
- A pod with hostNetwork matches no podSelector. Read kubectl explain networkpolicy.spec.egress.to.ipBlock.
look: [kubectl get networkpolicies -A, kubectl get pods -n kube-system -o wide]
