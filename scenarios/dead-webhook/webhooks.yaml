apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: {{.Policy}}}
webhooks:
- name: validation.{{.Policy}}.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  clientConfig:
    service: {namespace: {{.Policy}}, name: {{.Policy}}, path: /validate}
    caBundle: {{base64 .Validates.CA}}
  rules: [{apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [ingresses]}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: {{.Configuration}}}
webhooks:
- name: {{.Hook}}
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  matchPolicy: Exact
  timeoutSeconds: 30
  clientConfig:
    service: {namespace: {{.Vault}}, name: {{.Service}}, path: /mutate}
    caBundle: {{base64 .Injects.CA}}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  {{- if .Exempt}}
  objectSelector: {matchExpressions: [{key: app.kubernetes.io/name, operator: NotIn, values: [{{.Injector}}]}]}
  {{- end}}
