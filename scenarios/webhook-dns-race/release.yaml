{{- /* A Service that is made anew for each release is what lets the order matter. */ -}}
{{- $service := .Backend}}{{if .WebhookFirst}}{{$service = print .Backend "-r${RELEASE}"}}{{end -}}
{{- define "webhook" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{.Configuration}}
webhooks:
- name: {{.Configuration}}
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  timeoutSeconds: 5
  rules: [{apiGroups: [monitoring.coreos.com], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [prometheusrules]}]
  clientConfig:
    caBundle: {{base64 .CA}}
    service:
      namespace: {{.Namespace}}
      name: {{.Backend}}{{if .WebhookFirst}}-r${RELEASE}{{end}}
      path: /admission-prometheusrules/validate
      port: 8080
{{end -}}
{{- if .WebhookFirst}}{{template "webhook" .}}---
{{end -}}
apiVersion: v1
kind: Service
metadata:
  name: {{$service}}
  namespace: {{.Namespace}}
spec:
  {{- if .Fragile}}
  clusterIP: None
  {{- end}}
  selector: {app: {{.Backend}}}
  ports: [{name: web, port: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{.Backend}}
  namespace: {{.Namespace}}
spec:
  replicas: {{if .Fragile}}1{{else}}2{{end}}
  selector: {matchLabels: {app: {{.Backend}}}}
  template:
    metadata: {labels: {app: {{.Backend}}}}
    spec:
      nodeSelector: {node-role.kubernetes.io/worker: ""}
      terminationGracePeriodSeconds: 2
      containers:
      - name: prometheus-operator
        image: relapse.invalid/prometheus-operator:v0.53.1
        readinessProbe: {httpGet: {scheme: HTTPS, path: /health/ready, port: 8080}, periodSeconds: 1, timeoutSeconds: 5}
        volumeMounts: [{name: certs, mountPath: /etc/webhook/certs}]
      volumes: [{name: certs, secret: {secretName: {{.Backend}}-tls}}]
{{- if not .Fragile}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{.Backend}}
  namespace: {{.Namespace}}
spec:
  minAvailable: 1
  selector: {matchLabels: {app: {{.Backend}}}}
{{- end}}
{{- if not .WebhookFirst}}
---
{{template "webhook" .}}
{{- end}}
