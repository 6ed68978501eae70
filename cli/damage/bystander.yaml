---
{apiVersion: v1, kind: Namespace, metadata: {name: {{.}}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: web, namespace: {{.}}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: web, namespace: {{.}}}, stringData: {password: the-password-of-{{.}}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: web, namespace: {{.}}}, data: {currency: EUR}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: web, namespace: {{.}}}
rules: [{apiGroups: [""], resources: [configmaps], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: web, namespace: {{.}}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: web}
subjects: [{kind: ServiceAccount, name: web, namespace: {{.}}}]
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: {{.}}}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  storageClassName: ""
  claimRef: {namespace: {{.}}, name: web}
  hostPath: {path: /var/local/{{.}}, type: DirectoryOrCreate}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: web, namespace: {{.}}}
spec: {accessModes: [ReadWriteOnce], storageClassName: "", volumeName: {{.}}, resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: {{.}}}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      serviceAccountName: web
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      terminationGracePeriodSeconds: 1
      containers:
      - name: main
        image: relapse.invalid/web:v1
        volumeMounts: [{name: data, mountPath: /data}, {name: settings, mountPath: /etc/settings}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: web}}, {name: settings, configMap: {name: web}}]
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: {{.}}}
spec: {selector: {app: web}, ports: [{name: http, port: 80, targetPort: 8080}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: {{.}}}
spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}
