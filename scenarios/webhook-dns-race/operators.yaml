apiVersion: config.openshift.io/v1
kind: ClusterOperator
metadata: {name: kube-apiserver}
---
apiVersion: config.openshift.io/v1
kind: ClusterOperator
metadata: {name: monitoring}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: kube-apiserver-operator, namespace: openshift-kube-apiserver-operator}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector: {matchLabels: {app: kube-apiserver-operator}}
  template:
    metadata: {labels: {app: kube-apiserver-operator}}
    spec:
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      tolerations: [{key: node.kubernetes.io/unschedulable, operator: Exists}]
      containers: [{name: operator, image: "relapse.invalid/cluster-kube-apiserver-operator:4.10", args: [-retry-step, {{.RetryStep}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cluster-monitoring-operator, namespace: {{.Namespace}}}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector: {matchLabels: {app: cluster-monitoring-operator}}
  template:
    metadata: {labels: {app: cluster-monitoring-operator}}
    spec:
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      tolerations: [{key: node.kubernetes.io/unschedulable, operator: Exists}]
      containers:
      - {name: operator, image: "relapse.invalid/cluster-monitoring-operator:4.10", args: [-manifests, {{.Manifests}}, -interval, {{.Interval}}]}
