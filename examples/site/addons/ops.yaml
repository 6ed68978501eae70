apiVersion: v1
kind: ConfigMap
metadata: {name: incident-log}
data: {last: nothing}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: exporter}
spec:
  selector:
    matchLabels: {app: exporter}
  template:
    metadata:
      labels: {app: exporter}
    spec:
      containers:
      - {name: exporter, image: "registry.example.com/ops/exporter:2.1"}
---
apiVersion: v1
kind: Namespace
metadata: {name: ops}
