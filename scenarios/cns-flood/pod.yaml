apiVersion: v1
kind: Pod
metadata: {name: {{.Name}}, namespace: {{.Namespace}}}
spec:
  schedulingGates: [{name: {{.Gate}}}]
  nodeSelector: {node-role.kubernetes.io/control-plane: ""}
  containers: [{name: database, image: relapse.invalid/app:v1}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: {{.Name}}-data}}]
