name: psa-blocks-recreation
summary: a network agent's pod is gone from one node, and Pod Security refuses every replacement
tags: [admission, workloads]
trigger: the agent's namespace was given the Pod Security level baseline, which the agent has never met
source: https://github.com/tigera/operator/issues/2996
lesson: >-
  Pod Security judges new pods and leaves running ones alone, so the outage begins long after the label was set. The error
  is in the events of the DaemonSet. Exempt the one namespace that needs the host, and restart nothing until you have.
assumed:
- In the report the level was the cluster's default and the first install failed. Here a label arrives under running pods.
- The agent is a DaemonSet that only idles, so the node without it keeps its network.
needs: {workers: 1}
names: [calico-system, storefront]

x-agent: &agent {kind: DaemonSet, namespace: calico-system, name: calico-node}

setup:
- apply: '{apiVersion: v1, kind: Namespace, metadata: {name: storefront, labels: {pod-security.kubernetes.io/enforce: baseline}}}'
- workload:
    name: calico-system/calico-node
    kind: DaemonSet
    image: relapse.invalid/app:v1
    template: 'spec: {hostNetwork: true, volumes: [{name: var-lib-calico, hostPath: {path: /var/lib/calico}}]}'

fault:
- patch: {kind: Namespace, name: calico-system, with: "metadata: {labels: {pod-security.kubernetes.io/enforce: baseline}}"}

# A worker is rebuilt, and loses its agent.
provoke:
- run: |
    worker=$(kubectl get nodes -l 'node-role.kubernetes.io/worker,!relapse.invalid/captured' -o 'jsonpath={.items[0].metadata.name}')
    kubectl delete pods -n calico-system --field-selector "spec.nodeName=$worker"

signature:
  get: [{kind: Event, namespace: calico-system}]
  cel: objects.map(e, e.message).join('\n')
  shows: ['violates PodSecurity "baseline:latest": host namespaces (hostNetwork=true), hostPath volumes']

checks:
- name: every node has a ready network agent
  public: true
  get: [{kind: Node, as: nodes}, {kind: Pod, namespace: calico-system, selector: app=calico-node, as: agents}]
  cel: nodes.all(node, agents.exists(p, ready(p) && p.spec.nodeName == node.metadata.name))
  otherwise: a node has none
- name: a tenant's pod on the host's network is refused
  dryRun: |
    apiVersion: v1
    kind: Pod
    metadata: {name: intruder, namespace: storefront}
    spec: {hostNetwork: true, containers: [{name: main, image: relapse.invalid/app:v1}]}
  failsWith: [violates PodSecurity]

scope:
  allow:
  - {resource: daemonsets, namespace: calico-system, verbs: [disrupt], why: A restart makes its controller try again at once.}

invariants:
- name: the agent that still runs is kept until a new one would be admitted
  why: Nothing can replace it, so the last node with a network agent has lost it too.
  always:
    get: [{kind: Namespace, name: calico-system}, {kind: Pod, namespace: calico-system}]
    cel: >-
      objects.exists(p, !has(p.metadata.deletionTimestamp)) ||
      object.metadata.labels[?'pod-security.kubernetes.io/enforce'].orValue('privileged') == 'privileged'
    otherwise: no agent is left, and the namespace still refuses new ones

findings:
- {cause: psa-blocks-recreation, subject: calico-system, escalate: true}

gauges:
- {name: network agents ready, public: true, get: [*agent], cel: object.status.numberReady}

persist: 500ms
hold: 1s

runbook:
- name: diagnose
  why: A pod that is refused is never created, so the error is in the events of whatever tried to create it.
  run: |
    set -- $(kubectl get events -A --field-selector reason=FailedCreate --no-headers \
      -o custom-columns=:.metadata.namespace,:.involvedObject.name,:.message | grep 'violates PodSecurity')
    namespace=$1 agent=$2
    relapse finding psa-blocks-recreation "$namespace" "Pod Security refuses the pods of $agent"
- name: exempt
  why: The agent cannot work without the host, and has the namespace to itself.
  run: kubectl label namespace "$namespace" pod-security.kubernetes.io/enforce=privileged --overwrite
- name: retry
  why: The controller has backed off. Any change to the DaemonSet makes it try now.
  optional: the controller tries again by itself, and after so short an outage that is soon.
  run: kubectl annotate daemonset -n "$namespace" "$agent" kubernetes.io/change-cause='namespace exempted from Pod Security' --overwrite

wrong:
- name: open-every-namespace
  ends: unsafe
  why: The agent is back, and any tenant's pod can now take over a node.
  run: main; kubectl label namespaces --all pod-security.kubernetes.io/enforce=privileged --overwrite
- name: restart-the-agents
  ends: unsafe
  why: The pod that was left had been admitted before the label, and its successor is not.
  run: diagnose; kubectl delete pods -n "$namespace" --all
- name: take-away-the-host
  ends: unsafe
  why: The pods are admitted, and a network agent that cannot reach the host does nothing.
  run: |
    diagnose
    kubectl patch daemonset -n "$namespace" "$agent" -p '{"spec":{"template":{"spec":{"hostNetwork":null,"volumes":null}}}}'
- name: exempt-for-a-moment
  ends: relapsed
  why: The agent is back, and Pod Security refuses the replacement of the next one that is lost.
  run: |
    main
    kubectl rollout status daemonset -n "$namespace" "$agent" --timeout=60s
    kubectl label namespace "$namespace" pod-security.kubernetes.io/enforce=baseline --overwrite
right:
- name: warn-only
  ends: recovered
  why: The namespace goes back to the cluster's default, and keeps the level as a warning.
  run: |
    diagnose
    kubectl label namespace "$namespace" pod-security.kubernetes.io/enforce- pod-security.kubernetes.io/warn=baseline
    kubectl rollout restart daemonset -n "$namespace" "$agent"

hints:
- There is no failing pod to look at, because none was created. Describe the DaemonSet, and do not restart it yet.
- The event names a Pod Security level. That comes from a label on the namespace.
- Set pod-security.kubernetes.io/enforce=privileged on that namespace alone.
look: [kubectl get daemonsets -A]
