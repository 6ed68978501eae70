apiVersion: v1
kind: Namespace
metadata: {name: {{.Namespace}}}
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: Cluster
metadata: {name: {{.Cluster}}, namespace: {{.Namespace}}}
spec: {paused: false}
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineHealthCheck
metadata: {name: {{.Cluster}}, namespace: {{.Namespace}}}
spec:
  clusterName: {{.Cluster}}
  selector: {matchLabels: {cluster.x-k8s.io/cluster-name: {{.Cluster}}}}
  # Shortened from the usual 5m. It tells a remediation how long to wait, and the simulated controller does not act on it.
  unhealthyConditions: [{type: Ready, status: Unknown, timeout: 1s}]
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineDeployment
metadata: {name: {{.Cluster}}-workers, namespace: {{.Namespace}}}
spec:
  clusterName: {{.Cluster}}
  replicas: {{.Nodes}}
  selector: {matchLabels: {cluster.x-k8s.io/set-name: {{.Cluster}}-workers}}
{{- if .Library}}
  template:
    spec: {clusterName: {{.Cluster}}, version: {{.Version}}}
---
apiVersion: imageregistry.vmware.com/v1alpha1
kind: ContentLibrary
metadata: {name: {{.Library}}, namespace: {{.Namespace}}}
status: {name: {{.Library}}}
{{- end}}
