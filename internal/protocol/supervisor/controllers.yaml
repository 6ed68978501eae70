apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: csi.vsphere.vmware.com}
spec: {attachRequired: {{.Vanilla}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: supervisor-controllers}
rules:
- {apiGroups: [cluster.x-k8s.io, vmoperator.vmware.com, cns.vmware.com, imageregistry.vmware.com], resources: ["*"], verbs: ["*"]}
- {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [get, list, watch]}
- {apiGroups: ["", coordination.k8s.io], resources: [pods, events, leases], verbs: [get, list, watch, create, update]}
{{- if .Vanilla}}
- {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
- {apiGroups: ["", storage.k8s.io], resources: [persistentvolumes, volumeattachments, volumeattachments/status], verbs: [get, list, watch, update]}
{{- end}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: supervisor-controllers}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: supervisor-controllers}
subjects:
{{- range .Controllers}}
- {kind: ServiceAccount, name: default, namespace: {{.Namespace}}}
{{- end}}
{{- range .Controllers}}
---
apiVersion: v1
kind: Namespace
metadata: {name: {{.Namespace}}}
{{- if .VCenter}}
---
apiVersion: v1
kind: Secret
metadata: {name: vsphere-config-secret, namespace: {{.Namespace}}}
stringData:
  url: {{quote .VCenter.URL}}
  user: {{quote .VCenter.Username}}
  password: {{quote .VCenter.Password}}
  {{- if .ClusterID}}
  cluster-id: {{quote .ClusterID}}
  {{- end}}
data: {ca.crt: {{base64 $.CA}}}
{{- end}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{.Name}}
  namespace: {{.Namespace}}
  labels:
    app: {{.Name}}
    {{- if .Provider}}
    cluster.x-k8s.io/provider: {{.Provider}}
    {{- end}}
spec:
  replicas: {{.Replicas}}
  selector: {matchLabels: {app: {{.Name}}}}
  template:
    metadata: {labels: {app: {{.Name}}}}
    spec:
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      terminationGracePeriodSeconds: 5
      containers:
      - name: manager
        image: relapse.invalid/{{.Image}}
      {{- if .Env}}
        env:
        {{- range $name, $value := .Env}}
        - {name: {{$name}}, value: {{quote $value}}}
        {{- end}}
      {{- end}}
      {{- if .VCenter}}
        volumeMounts: [{name: vsphere, mountPath: /etc/vmware/wcp}]
      volumes: [{name: vsphere, secret: {secretName: vsphere-config-secret}}]
      {{- end}}
{{- end}}
