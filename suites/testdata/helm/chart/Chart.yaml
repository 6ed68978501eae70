apiVersion: v2
name: guard
description: Kubernetes' agnhost as an admission webhook
version: 1.0.0
