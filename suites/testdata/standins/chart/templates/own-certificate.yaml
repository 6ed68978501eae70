{{- $ca := genCA "labeller" 365 }}
{{- $pair := genSignedCert "labeller" nil (list (printf "labeller.%s.svc" .Release.Namespace)) 365 $ca }}
apiVersion: v1
kind: Secret
metadata: {name: labeller}
data: {cert: {{ b64enc $pair.Cert }}, key: {{ b64enc $pair.Key }}, ca: {{ b64enc $ca.Cert }} }
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: labeller}
spec:
  selector: {matchLabels: {app: labeller}}
  template:
    metadata: {labels: {app: labeller}}
    spec:
      containers: [{name: labeller, image: "addons.example/labeller:v1", volumeMounts: [{name: tls, mountPath: /tls}]}]
      volumes: [{name: tls, secret: {secretName: labeller}}]
---
apiVersion: v1
kind: Service
metadata: {name: labeller}
spec: {selector: {app: labeller}, ports: [{port: 443, targetPort: 8443}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: labeller}
webhooks:
- name: labeller.addons.example
  admissionReviewVersions: [v1beta1]
  sideEffects: None
  clientConfig: {service: {namespace: {{ .Release.Namespace }}, name: labeller}, caBundle: {{ b64enc $ca.Cert }} }
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
