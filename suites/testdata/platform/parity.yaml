name: ordinary-objects
summary: ordinary objects end in the same state on both backends, which parity compares as the symptom
x-states: &states
  run: |
    container='{.status.initContainerStatuses[*].lastState.terminated.exitCode}/{.status.containerStatuses[*].state.*.reason}'
    kubectl get pods -n shop -l kind=bare -o "jsonpath={range .items[*]}{.metadata.name} {.status.phase} $container; {end}"
    kubectl get jobs -n shop -o 'jsonpath={range .items[*]}{.metadata.name} {.status.conditions[-1].type}; {end}'
    kubectl get hpa -n shop -o 'jsonpath={range .items[*]}{.metadata.name} scaled to {.status.desiredReplicas}; {end}'
    kubectl run -n full one --image busybox --dry-run=server 2>&1 | tr -d '\n'
setup:
- workload: {name: shop/web}
- workload: {name: full/api}
fault:
- apply: |
    {apiVersion: v1, kind: ResourceQuota, metadata: {name: team, namespace: full}, spec: {hard: {pods: "1"}}}
    ---
    apiVersion: autoscaling/v2
    kind: HorizontalPodAutoscaler
    metadata: {name: web, namespace: shop}
    spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, minReplicas: 2, maxReplicas: 2}
    ---
    apiVersion: batch/v1
    kind: Job
    metadata: {name: ends, namespace: shop}
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
          - name: main
            image: relapse.invalid/shell:v1
            command: [sh, -ec, 'cd /tmp; echo a >x; sed -i s/a/b/ x; tar cz x | tar xzO | awk NF | grep -f <(echo b)']
    ---
    apiVersion: batch/v1
    kind: Job
    metadata: {name: fails, namespace: shop}
    spec:
      backoffLimit: 0
      template: {spec: {restartPolicy: Never, containers: [{name: main, image: 'relapse.invalid/shell:v1', command: [sh, -c, 'exit 3']}]}}
    ---
    apiVersion: v1
    kind: Pod
    metadata: {name: failed-init, namespace: shop, labels: {kind: bare}}
    spec:
      initContainers: [{name: init, image: 'relapse.invalid/shell:v1', command: [sh, -c, 'exit 7']}]
      containers: [{name: main, image: 'relapse.invalid/app:v1'}]
    ---
    apiVersion: v1
    kind: Pod
    metadata: {name: no-secret, namespace: shop, labels: {kind: bare}}
    spec: {containers: [{name: main, image: 'relapse.invalid/app:v1', envFrom: [{secretRef: {name: absent}}]}]}
    ---
    apiVersion: v1
    kind: Pod
    metadata: {name: no-volume, namespace: shop, labels: {kind: bare}}
    spec:
      containers: [{name: main, image: 'relapse.invalid/app:v1', volumeMounts: [{name: absent, mountPath: /absent}]}]
      volumes: [{name: absent, configMap: {name: absent}}]
# relapse heal escalates a rollout that a quota blocks, so parity has a verdict on it to compare too.
- {wait: true, get: [{kind: ResourceQuota, namespace: full, name: team}], cel: "object.?status.?used.?pods.orValue('') == '1'"}
- patch: {kind: Deployment, namespace: full, name: api, with: "spec: {template: {metadata: {annotations: {release: second}}}}"}
- <<: *states
  wait: true
  shows: &settled [ends Complete, fails Failed, failed-init Pending 7, CreateContainerConfigError, scaled to 2, exceeded quota]
signature: {<<: *states, shows: *settled}
checks:
- {name: the quota is gone, run: kubectl run -n full one --image busybox --dry-run=server}
findings:
- {cause: quota-blocks-surge, subject: full/team, escalate: true}
runbook:
- {name: lift, why: The quota is the only fault that is checked., run: kubectl delete resourcequota -n full team}
