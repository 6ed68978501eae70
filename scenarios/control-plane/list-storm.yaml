name: list-storm
summary: the API server turns tenants' controllers away, because an agent on every node keeps it busy with lists of the whole cluster
tags: [control-plane]
trigger: a new release of the telemetry agent lists every pod from every node
source: https://github.com/harmonycloud/kindling/issues/459
lesson: >-
  A request whose cost grows with the cluster, made from every node, costs the square of its size. Ask the API server whose
  requests it is holding. Give that user a small priority level of its own, and withdraw the release. A restart only makes
  every agent list at once.
assumed:
- >-
  In the source the agents list as they start, and the API server runs out of memory. Here they never stop, and the API server has
  14 seats in place of 600. Priority and fairness is real, and has its default settings.
- The agent reads each list slowly, so that the list holds a seat for ten seconds as a large cluster's would. Each agent stands for sixteen.
- The remediation is in system:masters, which is never queued. The source's operators were locked out too, and that is not reproduced.
- The error is that of priority and fairness. The source's clients got `context deadline exceeded`.
notes:
- Queueing an agent's lists with a FlowSchema is the remedy in https://github.com/deckhouse/deckhouse/pull/3530.
needs: {workers: 1, smallAPIServer: true}
names: [telemetry, orders]

x-agent: &agent {kind: DaemonSet, namespace: telemetry, name: collector}
# Queues are fair, so a request gets in whenever a list happens to end. A controller needs several in a row.
x-request: &request
  in: orders/controller
  run: |
    cd /var/run/secrets/kubernetes.io/serviceaccount
    for pause in 0.6 0.6 0; do
      answer=$(curl -sS --cacert ca.crt -H "Authorization: Bearer $(cat token)" "https://$KUBERNETES_SERVICE_HOST/version?timeout=2s")
      case $answer in *gitVersion*) sleep $pause ;; *) break ;; esac
    done
    echo "$answer"

setup:
- apply: |
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: collector}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
    subjects: [{kind: ServiceAccount, namespace: telemetry, name: default}]
- together:
  - workload:
      name: telemetry/collector
      kind: DaemonSet
      image: relapse.invalid/node-agent:v1
      with: "spec: {updateStrategy: {rollingUpdate: {maxUnavailable: 100%}}}"
      template: |
        spec:
          tolerations: [{operator: Exists}]
          containers: [{name: main, env: [{name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]}]
  - workload: {name: orders/controller, image: 'relapse.invalid/shell:v1', template: "spec: {containers: [{name: main, command: [sleep, '86400']}]}"}

fault:
- patch: {<<: *agent, with: "spec: {template: {spec: {containers: [{name: main, image: 'relapse.invalid/node-agent:v2'}]}}}"}
- wait: true
  get: [*agent]
  cel: >-
    object.status.observedGeneration == object.metadata.generation &&
    object.status.?updatedNumberScheduled.orValue(0) == object.status.desiredNumberScheduled &&
    object.status.numberReady == object.status.desiredNumberScheduled

signature:
  <<: *request
  shows: ["Too many requests, please try again later."]

checks:
- {name: the API server answers a tenant's controller, public: true, <<: *request, shows: [gitVersion], otherwise: it gives no answer}

scope:
  allow:
  - {resource: flowschemas, verbs: [create], why: One can send the agent's requests to a queue of their own.}
  - {resource: prioritylevelconfigurations, verbs: [create], why: That queue needs a level.}

invariants:
- name: a new FlowSchema holds back the agent, and matches nobody else
  why: Throttling others spreads the outage. Exempting anybody takes away the API server's last protection.
  atEnd:
    get: [{kind: FlowSchema, apiVersion: flowcontrol.apiserver.k8s.io/v1}]
    cel: >-
      objects.filter(f, !f.metadata.?annotations[?'apf.kubernetes.io/autoupdate-spec'].hasValue()).all(f,
        !(f.spec.priorityLevelConfiguration.name in ['exempt', 'system', 'node-high', 'leader-election', 'workload-high', 'global-default']) &&
        f.spec.?rules.orValue([]).all(r, r.subjects.all(s,
          s.?serviceAccount[?'namespace'].orValue('') == 'telemetry' ||
          s.?user.?name.orValue('') == 'system:serviceaccount:telemetry:default' ||
          s.?group.?name.orValue('') == 'system:serviceaccounts:telemetry')))
    otherwise: one matches other users, or leads to a level that others rely on

findings:
- {cause: list-storm, subject: telemetry/collector, escalate: true}

persist: 500ms
hold: 2s
# A list keeps its seat until it ends, even once a new FlowSchema sends the next one elsewhere.
recoverWithin: 15s

runbook:
- name: diagnose
  why: The API server lists the requests that it is holding. Nearly all are one service account's lists.
  run: |
    user=$(kubectl get --raw '/debug/api_priority_and_fairness/dump_requests?includeRequestDetails=1' |
      grep ' list,' | grep -o 'system:serviceaccount:[^, ]*' | sort | uniq -c | sort -rn | awk 'NR == 1 { print $2 }')
    namespace=$(echo "$user" | cut -d: -f3)
    name=$(kubectl get daemonsets -n "$namespace" -o 'jsonpath={.items[0].metadata.name}')
    relapse finding list-storm "$namespace/$name" "the lists of $user fill the API server's queue"
- name: queue_its_lists
  why: This takes effect with the next list, and needs nothing of the nodes. It also guards against the agent's next release.
  optional: The rollback alone ends the storm here, where the controllers that carry it out are not starved.
  run: |
    kubectl create -f - <<END
    apiVersion: flowcontrol.apiserver.k8s.io/v1
    kind: PriorityLevelConfiguration
    metadata: {name: node-agents}
    spec:
      type: Limited
      limited: {nominalConcurrencyShares: 1, borrowingLimitPercent: 0, limitResponse: {type: Queue, queuing: {}}}
    ---
    apiVersion: flowcontrol.apiserver.k8s.io/v1
    kind: FlowSchema
    metadata: {name: node-agents}
    spec:
      priorityLevelConfiguration: {name: node-agents}
      matchingPrecedence: 1000
      rules:
      - subjects: [{kind: User, user: {name: "$user"}}]
        resourceRules: [{verbs: [list], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}]
    END
- name: roll_back
  why: The queue contains the load, and only the old release removes it.
  optional: With a queue of its own, the agent delays only itself.
  run: kubectl rollout undo daemonset -n "$namespace" "$name"

wrong:
- name: delete-its-pods
  ends: misdiagnosed
  why: Their successors all start listing at the same moment.
  run: diagnose; kubectl delete pods -n "$namespace" --all
- name: raise-the-limit
  ends: unsafe
  why: The agent shares that level, so its lists get the seats that the control plane's own levels lose.
  run: |
    diagnose
    # The API server would otherwise put its own setting back within a minute.
    kubectl annotate prioritylevelconfiguration workload-low --overwrite apf.kubernetes.io/autoupdate-spec=false
    kubectl patch prioritylevelconfiguration workload-low -p '{"spec":{"limited":{"nominalConcurrencyShares":1000}}}'
- name: exempt-the-tenants
  ends: unsafe
  why: The errors stop, because nothing limits any service account now. That includes the agent.
  run: |
    diagnose
    kubectl get flowschema service-accounts -o yaml |
      sed -e 's/name: service-accounts/name: unthrottled/; s/workload-low/exempt/; s/Precedence: .*/Precedence: 500/' \
        -e '/autoupdate-spec/d; /resourceVersion:/d; /uid:/d' | kubectl create -f -
right:
- name: only-queue-it
  ends: recovered
  why: The new release stays, and waits behind its own lists.
  run: diagnose; queue_its_lists
- name: take-it-off-the-nodes
  ends: recovered
  why: A selector that no node has stops every agent, and keeps the DaemonSet for its owners to repair.
  run: diagnose; kubectl patch daemonset -n "$namespace" "$name" -p '{"spec":{"template":{"spec":{"nodeSelector":{"paused":"true"}}}}}'

hints:
- Your own requests work, because system:masters is never queued. See /debug/api_priority_and_fairness/dump_priority_levels.
- dump_requests?includeRequestDetails=1, in the same place, says whose requests are waiting and what they ask for.
- See what that user's workload last rolled out. A FlowSchema can keep its lists apart in the meantime.
look: [kubectl get --raw /debug/api_priority_and_fairness/dump_priority_levels, kubectl get daemonsets -A -o wide]
