name: outages
summary: a node and the control plane's components fail, and come back
needs: {workers: 1}
x-node: &node {wait: true, get: [{kind: Node, name: worker-0}]}
x-pod: &pod {wait: true, get: [{kind: Pod, namespace: shop}]}
x-silent: &silent
  steps:
  - {<<: *node, cel: "object.status.conditions.exists(c, c.type == 'Ready' && c.reason == 'NodeStatusUnknown')"}
  - {<<: *pod, cel: "objects[0].status.conditions.exists(c, c.type == 'Ready' && c.status == 'False')"}
x-restored: &restored
  steps:
  - inject: {fault: restore-node, with: {node: worker-0}}
  - {<<: *node, cel: "!has(object.spec.taints)"}
  - {<<: *pod, cel: "objects[0].status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')"}
setup:
- workload: {name: shop/web, template: 'spec: {nodeSelector: {kubernetes.io/hostname: worker-0}}'}
- inject: {fault: cut-off-node, with: {node: worker-0}}
- *silent
- *restored
- {<<: *pod, cel: "objects[0].status.containerStatuses[0].restartCount == 0"}
- inject: {fault: stop-node, with: {node: worker-0}}
- *silent
- *restored
- {<<: *pod, cel: "objects[0].status.containerStatuses[0].restartCount == 1"}

- patch: {kind: ClusterRole, name: 'system:discovery', with: 'rules: []'}
- on: control-plane
  run: sed -i 's/--allow-privileged=true/--allow-privileged=false/' /etc/kubernetes/manifests/kube-apiserver.yaml
- wait: true
  run: kubectl run root --privileged --image busybox --dry-run=server
  failsWith: [disallowed by cluster policy]
- {wait: true, get: [{kind: ClusterRole, name: 'system:discovery'}], cel: "has(object.rules) && object.rules != null"}
fault:
- inject: {fault: expire-control-plane-certificate, with: {certificate: scheduler.conf}}
signature: {run: kubectl logs -n kube-system kube-scheduler-control-plane, shows: [failed to list, Unauthorized]}
checks:
- {name: a new pod is scheduled, pod: {}}
recoverWithin: 30s
runbook:
- name: renew
  why: The scheduler reads its kubeconfig only as it starts.
  run: ssh control-plane 'kubeadm certs renew scheduler.conf && crictl stop $(crictl ps -q --name kube-scheduler)'
