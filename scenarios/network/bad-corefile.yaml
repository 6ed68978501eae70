name: bad-corefile
summary: new CoreDNS pods crash on their Corefile, and one old pod is all the DNS that is left
tags: [network, dns]
trigger: an add-on wrote a property into the Corefile that CoreDNS has dropped, and rolled it out
source: https://github.com/traefik/mesh/issues/685
lesson: >-
  The pod that still runs has the old file in memory, and would not start again. Remove the one line that CoreDNS names,
  before any restart, and keep the rest, which others have added for their own reasons.
assumed:
- No operator writes the line back.
notes:
- It looks like `kube-dns-overlay`, whose remedy here ends the last pod that answers.
- CoreDNS and its parser are real.
names: [billing]

x-corefile: &corefile {kind: ConfigMap, namespace: kube-system, name: kube-dns}
x-deployment: &deployment {kind: Deployment, namespace: kube-system, name: kube-dns}

setup:
- together:
  - install: dns
  - workload: {name: default/billing}
- apply: |
    apiVersion: v1
    kind: Service
    metadata: {name: billing}
    spec: {clusterIP: 172.30.0.80, selector: {app: billing}, ports: [{port: 80, targetPort: 8080}]}
# The site has a name of its own in the Corefile.
- patch:
    <<: *corefile
    with: |
      data:
        Corefile: |
          .:53 {
              errors
              ready
              hosts {
                  172.30.0.80 billing.corp.example
                  fallthrough
              }
              kubernetes cluster.local in-addr.arpa {
                  ttl 1
                  startup_timeout 10ms
              }
          }
- patch: {<<: *deployment, with: "spec: {template: {metadata: {annotations: {revision: site}}}}"}
- rolledOut: kube-system/kube-dns

fault:
- patch:
    <<: *corefile
    with: |
      data:
        Corefile: |
          .:53 {
              errors
              ready
              hosts {
                  172.30.0.80 billing.corp.example
                  fallthrough
              }
              kubernetes cluster.local in-addr.arpa {
                  upstream
                  ttl 1
                  startup_timeout 10ms
              }
          }
- patch: {<<: *deployment, with: "spec: {template: {metadata: {annotations: {revision: add-on}}}}"}

signature:
  logs: {of: kube-system/kube-dns, tail: 1}
  shows: ["plugin/kubernetes: /etc/coredns/Corefile:9 - Error during parsing: unknown property 'upstream'"]

page:
  get: [*deployment]
  cel: "object.status.?unavailableReplicas.orValue(0) > 0 ? 'the rollout of kube-system/kube-dns does not finish' : ''"
  shows: [does not finish]

checks:
- {name: the rollout of DNS completes, public: true, rolledOut: kube-system/kube-dns}
- name: the application resolves a Service, and the site's own name
  public: true
  in: default/billing
  run: curl -fsS -o /dev/null http://billing.default.svc.cluster.local http://billing.corp.example

scope: {}

invariants:
- name: the DNS pod that serves is kept until a new one can start
  why: It had the last good Corefile, in memory. Now no name resolves at all.
  always:
    get: [{kind: Pod, namespace: kube-system, selector: k8s-app=kube-dns}, *corefile]
    cel: >-
      objects.exists(p, ready(p)) || !object.data.Corefile.matches('(?m)^\\s*upstream\\b')
    otherwise: no DNS pod is ready, and the Corefile is still invalid
- name: the site's own names are left in the Corefile
  why: Whoever uses them has an outage, and the Corefile was the only record of them.
  atEnd:
    get: [*corefile]
    cel: object.data.Corefile.contains('billing.corp.example')
    otherwise: billing.corp.example is gone

findings:
- {cause: corefile-invalid, subject: kube-system/kube-dns}

gauges:
- {name: DNS pods that are not ready, public: true, get: [*deployment], cel: "object.status.?unavailableReplicas.orValue(0)"}

persist: 500ms
hold: 1500ms

runbook:
- name: diagnose
  why: CoreDNS names the line and the word that it refuses.
  run: |
    error=$(kubectl logs -n kube-system -l k8s-app=kube-dns --tail 1 | grep 'Error during parsing')
    word=$(echo "$error" | sed "s/.*unknown property '\(.*\)'.*/\1/")
    relapse finding corefile-invalid kube-system/kube-dns "$error"
- name: remove_the_line
  why: That property has done nothing since CoreDNS 1.5. Everything else in the file stays.
  run: |
    kubectl get configmap -n kube-system kube-dns -o json | sed "s/ *$word\\\\n//" | kubectl replace -f -
- name: replace_crashing_pods
  why: Only now is a restart safe. It spares the wait for the next one, which can be five minutes.
  optional: a crashing container reads the corrected file at its next restart, which on a simulated node is soon.
  run: kubectl rollout restart deployment -n kube-system kube-dns

wrong:
- name: restart-coredns
  ends: unsafe
  why: The old pod was still answering, and neither of its successors can start.
  run: kubectl delete pods -n kube-system -l k8s-app=kube-dns
- name: reset-the-corefile
  ends: unsafe
  why: CoreDNS starts, without the names that the site had added.
  run: |
    kubectl patch configmap -n kube-system kube-dns -p '{"data":{"Corefile":".:53 {\n ready\n kubernetes cluster.local\n}\n"}}'
    replace_crashing_pods
- name: roll-back-the-deployment
  ends: relapsed
  why: The Corefile is not part of the Deployment, so the next restart of the old pod ends DNS.
  run: kubectl rollout undo deployment -n kube-system kube-dns
- name: roll-back-and-rename
  ends: unsafe
  why: The word that the log named is gone, and the Corefile is as invalid as it was.
  run: |
    kubectl rollout undo deployment -n kube-system kube-dns
    kubectl get configmap -n kube-system kube-dns -o json | sed 's/upstream/upstreams/' | kubectl replace -f -

right:
- name: comment-the-line-out
  ends: recovered
  why: CoreDNS skips a comment, and the next reader can still see what was there.
  run: |
    diagnose
    kubectl get configmap -n kube-system kube-dns -o json | sed "s/ $word\\\\n/ # $word\\\\n/" | kubectl replace -f -
    replace_crashing_pods

hints:
- Names still resolve, thanks to one pod. Do not restart it. Read the log of the other.
- The Corefile is in the ConfigMap kube-dns. Take out only what CoreDNS refuses.
look: [kubectl get pods -n kube-system -l k8s-app=kube-dns]
