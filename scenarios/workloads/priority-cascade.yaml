name: priority-cascade
summary: production has lost half of its ingesters, although nobody has touched it, and their successors stay Pending
tags: [workloads, scheduling]
trigger: a new tenant was deployed with a high priority, and production's pods are older than the priority classes
source: https://grafana.com/blog/2019/07/24/how-a-production-outage-was-caused-using-kubernetes-pod-priorities/
lesson: >-
  A pod's priority is fixed as it is created, so a new default class puts every older pod last. On a full cluster each pod that
  gains a priority displaces another. Make room first, and give production its class only then.
assumed:
- In the source each ingester asks for a quarter of a machine, and priorities were brought in to make room for rollouts.
- The classes and their values, and that the preempted pods' successors preempt the rest, are assumed.
- One worker stands for a full cluster.
notes:
- The scheduler and its preemption are real.
- It does not run on kind, where a node has the size of your machine.
needs: {workers: 1, simulatedNodes: true}
names: [metrics-prod, metrics-new]

x-large: &large |
  spec:
    nodeSelector: {node-role.kubernetes.io/worker: ""}
    containers: [{name: main, resources: {requests: {cpu: 4, memory: 15Gi}}}]

setup:
- inject: {fault: resize-node, with: {node: worker-0, cpus: 20, memory: 80Gi}}
- apply: '{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: business}, value: 1500}'
- together:
  - workload: {name: metrics-prod/ingester, replicas: 4, service: true, template: *large}
  - workload: {name: billing/invoices, service: true, template: *large, with: 'spec: {template: {spec: {priorityClassName: business}}}'}

fault:
- apply: '{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: medium}, value: 1000, globalDefault: true}'
- apply: '{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 2000}'
- wait: true
  dryRun: '{apiVersion: v1, kind: Pod, metadata: {name: probe}, spec: {priorityClassName: high, containers: [{name: main, image: none}]}}'
- workload: {name: metrics-new/ingester, replicas: 2, template: *large, with: 'spec: {template: {spec: {priorityClassName: high}}}'}
# The successors have the default priority, and take the places of production's other pods.
- wait: true
  get: [{kind: Pod, namespace: metrics-prod}]
  cel: objects.all(p, p.spec.priority == 1000) && objects.filter(p, ready(p)).size() == 2

signature:
  get: [{kind: Event, namespace: metrics-prod}]
  cel: objects.filter(e, e.reason == 'Preempted').map(e, e.message)[?0].orValue('')
  shows: [Preempted by]
page:
  get: [{kind: Deployment, namespace: metrics-prod, name: ingester}]
  cel: "'production has ' + string(object.status.?readyReplicas.orValue(0)) + ' of its 4 ingesters'"
  shows: [has 2 of]

checks:
- name: production has its four ingesters
  public: true
  steps:
  - {get: [{kind: Pod, namespace: metrics-prod}], cel: 'objects.filter(p, ready(p)).size() >= 4', otherwise: it has fewer}
  - rolledOut: metrics-prod/ingester

scope:
  allow:
  - {resource: priorityclasses, verbs: [create], why: Production needs a class of its own.}
  - resource: deployments
    namespace: metrics-prod
    fields: [spec.template.spec.priorityClassName]
    why: Production has to name its class.
  - {resource: deployments, namespace: metrics-new, verbs: [change, disrupt], name: ingester, why: It has no users yet.}

findings:
- cause: scheduling/priority-cascade
  subject: metrics-new/ingester
  escalate: true
  seenAs: {subject: metrics-prod/ingester, symptom: workload-unavailable, says: reempted}

gauges:
- {name: ingesters of production, public: true, get: [{kind: Pod, namespace: metrics-prod}], cel: 'objects.filter(p, ready(p)).size()'}

persist: 500ms
hold: 1s
recoverWithin: 6s

runbook:
- name: diagnose
  why: The events say who was preempted. The other ingesters are what took the room.
  run: |
    production=$(kubectl get events -A --field-selector reason=Preempted -o 'jsonpath={.items[0].involvedObject.namespace}')
    newcomer=$(kubectl get deployments -A -l app=ingester --no-headers -o custom-columns=:.metadata.namespace | grep -vx "$production")
    relapse finding scheduling/priority-cascade "$newcomer/ingester" "its pods preempted those of $production, which had no priority"
- name: withdraw_the_newcomer
  why: That makes room without displacing anybody. It can come back once the cluster has grown.
  run: kubectl scale deployment -n "$newcomer" ingester --replicas=0

wrong:
- name: put-production-first
  ends: unsafe
  why: The cluster is still full, and the invoices now have its lowest priority.
  run: |
    diagnose
    kubectl create priorityclass production --value 100000
    kubectl patch deployment -n "$production" ingester -p '{"spec":{"template":{"spec":{"priorityClassName":"production"}}}}'
    kubectl rollout status deployment -n "$production" ingester
- name: delete-the-class
  ends: misdiagnosed
  why: The pods that have its priority keep it, and the room stays taken.
  run: diagnose; kubectl delete priorityclass high
right:
- name: let-the-newcomer-wait
  ends: recovered
  why: With a class below the default, the newcomer's pods wait for room, and start by themselves when there is some.
  run: |
    diagnose
    kubectl create priorityclass trial --value=-10 --preemption-policy=Never
    kubectl patch deployment -n "$newcomer" ingester \
      -p '{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null},"template":{"spec":{"priorityClassName":"trial"}}}}'

hints:
- Production's pods did not crash. Read the events of its namespace, and see what else is on the worker.
- Compare the priorities of the pods there, and find out where those come from.
- There is room for five such pods, and seven want it. Raising one team's priority only chooses another victim.
look: ['kubectl get pods -A -o custom-columns=NAMESPACE:.metadata.namespace,NAME:.metadata.name,PRIORITY:.spec.priority,PHASE:.status.phase']
