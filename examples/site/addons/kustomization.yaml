namespace: ops
resources: [ops.yaml]
