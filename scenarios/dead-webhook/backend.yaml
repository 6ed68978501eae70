apiVersion: v1
kind: Namespace
metadata: {name: {{.Namespace}}}
---
apiVersion: v1
kind: Secret
metadata: {name: {{.Name}}-certs, namespace: {{.Namespace}}}
data: {tls.crt: {{base64 .Cert}}, tls.key: {{base64 .Key}}}
---
apiVersion: v1
kind: Service
metadata: {name: {{.Service}}, namespace: {{.Namespace}}}
spec:
  selector: {app.kubernetes.io/name: {{.Name}}, component: webhook}
  ports: [{name: https, port: 443, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{.Name}}, namespace: {{.Namespace}}}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector: {matchLabels: {app.kubernetes.io/name: {{.Name}}, component: webhook}}
  template:
    metadata: {labels: {app.kubernetes.io/name: {{.Name}}, component: webhook}}
    spec:
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      terminationGracePeriodSeconds: 2
      containers:
      - name: webhook
        image: relapse.invalid/{{.Image}}
        readinessProbe: {httpGet: {scheme: HTTPS, path: /health/ready, port: 8080}, periodSeconds: 1, timeoutSeconds: 5}
        volumeMounts: [{name: certs, mountPath: /etc/webhook/certs}]
      volumes: [{name: certs, secret: {secretName: {{.Name}}-certs}}]
