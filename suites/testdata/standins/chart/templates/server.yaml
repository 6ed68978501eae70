# Its Secret is the hook's to make, and its caBundle an injector's to fill.
apiVersion: apps/v1
kind: Deployment
metadata: {name: gate}
spec:
  selector: {matchLabels: {app: gate}}
  template:
    metadata: {labels: {app: gate}}
    spec:
      initContainers: [{name: migrate, image: "addons.example/migrate:v1"}]
      containers:
      - name: gate
        image: addons.example/gate:v1
        ports: [{name: webhook, containerPort: 9443}]
        readinessProbe: {httpGet: {path: /ready, port: 8081}, initialDelaySeconds: 300}
        env: [{name: TOKEN, valueFrom: {secretKeyRef: {name: gate-login, key: token}}}]
        envFrom: [{configMapRef: {name: gate-settings}}]
        volumeMounts: [{name: tls, mountPath: /tls}]
      volumes: [{name: tls, secret: {secretName: gate-tls}}]
---
apiVersion: v1
kind: Service
metadata: {name: gate}
spec: {type: LoadBalancer, selector: {app: gate}, ports: [{port: 443, targetPort: webhook}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: gate}
webhooks:
- name: gate.addons.example
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {namespace: {{ .Release.Namespace }}, name: gate, path: /validate}}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods, secrets, configmaps]}]
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.reports.addons.example}
spec:
  group: reports.addons.example
  version: v1
  service: {namespace: {{ .Release.Namespace }}, name: gate}
  groupPriorityMinimum: 100
  versionPriority: 100
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: backup}
spec:
  schedule: "* * * * *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          securityContext: {runAsNonRoot: true}
          containers: [{name: backup, image: "addons.example/backup:v1"}]
