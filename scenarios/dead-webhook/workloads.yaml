apiVersion: v1
kind: Namespace
metadata: {name: {{.Apps}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{.Web}}, namespace: {{.Apps}}}
spec:
  replicas: {{.Replicas}}
  selector: {matchLabels: {app: {{.Web}}}}
  template:
    metadata: {labels: {app: {{.Web}}}}
    spec:
      containers: [{name: app, image: relapse.invalid/app:v1}]
{{- if .InUse}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{.Billing}}, namespace: {{.Apps}}}
spec:
  replicas: {{.Replicas}}
  selector: {matchLabels: {app: {{.Billing}}}}
  template:
    metadata:
      labels: {app: {{.Billing}}}
      annotations: {vault.hashicorp.com/agent-inject: "true"}
    spec:
      containers: [{name: app, image: relapse.invalid/app:v1}]
{{- end}}
