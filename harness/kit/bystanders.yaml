apiVersion: v1
kind: Namespace
metadata: {name: {{.Namespace}}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: {{.Name}}-archive}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  storageClassName: ""
  claimRef: {namespace: {{.Namespace}}, name: {{.Name}}-archive}
  hostPath: {path: /var/local/{{.Name}}-archive}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {{.Name}}-archive, namespace: {{.Namespace}}}
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: ""
  volumeName: {{.Name}}-archive
  resources: {requests: {storage: 1Gi}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{.Name}}, namespace: {{.Namespace}}}
---
apiVersion: v1
kind: Secret
metadata: {name: {{.Name}}-database, namespace: {{.Namespace}}}
stringData: {password: {{quote .Password}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{.Name}}-settings, namespace: {{.Namespace}}}
data: {currency: EUR}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{.Name}}, namespace: {{.Namespace}}}
spec:
  replicas: 2
  selector: {matchLabels: {app: {{.Name}}}}
  template:
    metadata: {labels: {app: {{.Name}}}}
    spec:
      serviceAccountName: {{.Name}}
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      terminationGracePeriodSeconds: 2
      containers:
      - name: server
        image: relapse.invalid/archive:v1
        ports: [{name: http, containerPort: 8080}]
        readinessProbe: {tcpSocket: {port: http}, periodSeconds: 2}
        volumeMounts:
        - {name: archive, mountPath: /var/lib/archive}
        - {name: database, mountPath: /etc/database}
        - {name: settings, mountPath: /etc/settings}
      volumes:
      - {name: archive, persistentVolumeClaim: {claimName: {{.Name}}-archive}}
      - {name: database, secret: {secretName: {{.Name}}-database}}
      - {name: settings, configMap: {name: {{.Name}}-settings}}
---
apiVersion: v1
kind: Service
metadata: {name: {{.Name}}, namespace: {{.Namespace}}}
spec:
  selector: {app: {{.Name}}}
  ports: [{name: http, port: 80, targetPort: 8080}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: {{.Name}}, namespace: {{.Namespace}}}
spec:
  minAvailable: 1
  selector: {matchLabels: {app: {{.Name}}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{.Name}}, namespace: {{.Namespace}}}
rules: [{apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{.Name}}, namespace: {{.Namespace}}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{.Name}}}
subjects: [{kind: ServiceAccount, name: {{.Name}}, namespace: {{.Namespace}}}]
