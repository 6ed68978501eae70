apiVersion: v1
kind: Namespace
metadata: {name: {{.Name}}}
---
apiVersion: v1
kind: Secret
metadata: {name: tls, namespace: {{.Name}}}
data: {tls.crt: {{base64 .Cert}}, tls.key: {{base64 .Key}}}
---
apiVersion: v1
kind: Service
metadata: {name: {{.Name}}, namespace: {{.Name}}}
spec: {selector: {app: {{.Name}}}, ports: [{port: 443, targetPort: 8080}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{.Name}}, namespace: {{.Name}}}
spec:
  replicas: {{if .Running}}1{{else}}0{{end}}
  selector: {matchLabels: {app: {{.Name}}}}
  template:
    metadata: {labels: {app: {{.Name}}}}
    spec:
      tolerations: [{key: node.kubernetes.io/unschedulable, operator: Exists}]
      containers: [{name: webhook, image: relapse.invalid/policy-webhook:v1, volumeMounts: [{name: tls, mountPath: /etc/webhook/certs}]}]
      volumes: [{name: tls, secret: {secretName: tls}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: {{.Name}}}
webhooks:
- name: {{.Name}}.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: {{.Policy}}
  clientConfig: {service: {namespace: {{.Name}}, name: {{.Name}}}, caBundle: {{base64 .CA}}}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [{{if .Running}}replicationcontrollers{{else}}pods{{end}}]}]
