apiVersion: v1
kind: Namespace
metadata: {name: {{.Namespace}}}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: {{.Namespace}}}
spec:
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: {{.Namespace}}}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      nodeName: {{.Node}}
      containers: [{name: web, image: relapse.invalid/web:v1, readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}}]
