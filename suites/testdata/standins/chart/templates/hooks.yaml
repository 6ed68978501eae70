{{- range $when := list "pre-install" "post-install" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $when }}
  annotations: {helm.sh/hook: {{ $when }}, helm.sh/hook-delete-policy: hook-succeeded}
spec:
  template:
    spec:
      restartPolicy: OnFailure
      containers: [{name: certificates, image: "addons.example/certificates:v1"}]
{{- end }}
