{{- /* An upgrade keeps the certificate that the first installation made. */ -}}
{{- $pair := (lookup "v1" "Secret" .Release.Namespace "guard").data }}
{{- if not $pair }}
{{- $certificate := genSelfSignedCert "guard" nil (list (printf "guard.%s.svc" .Release.Namespace)) 1 }}
{{- $pair = dict "tls.crt" ($certificate.Cert | b64enc) "tls.key" ($certificate.Key | b64enc) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata: {name: guard}
type: kubernetes.io/tls
data: {{ toJson $pair }}
---
apiVersion: v1
kind: Service
metadata: {name: guard}
spec:
  selector: {app: guard}
  ports: [{port: 443, targetPort: {{ .Values.targetPort }} }]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: guard}
spec:
  selector: {matchLabels: {app: guard}}
  template:
    metadata:
      labels: {app: guard}
      # Each revision has new pods, so the API server cannot go on using its connection to an old one.
      annotations: {revision: "{{ .Release.Revision }}"}
    spec:
      containers:
      - name: webhook
        image: {{ .Values.image }}
        args: [webhook, --port=8443, --tls-cert-file=/certs/tls.crt, --tls-private-key-file=/certs/tls.key]
        readinessProbe: {httpGet: {scheme: HTTPS, path: /readyz, port: 8443}, periodSeconds: 1, timeoutSeconds: 5}
        volumeMounts: [{name: pair, mountPath: /certs}]
      volumes: [{name: pair, secret: {secretName: guard}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: guard}
webhooks:
- name: configmaps.guard.example
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig:
    caBundle: {{ get $pair "tls.crt" }}
    service: {namespace: {{ .Release.Namespace }}, name: guard, path: /configmaps}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
