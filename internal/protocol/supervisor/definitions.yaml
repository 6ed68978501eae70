{{range .}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: {{.Plural}}.{{.Group}}}
spec:
  group: {{.Group}}
  scope: Namespaced
  names: {kind: {{.Kind}}, plural: {{.Plural}}, shortNames: [{{.ShortNames}}]}
  versions:
  - name: {{.Version}}
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
    {{- if .Status}}
    subresources:
      status: {}
      {{- if eq .Kind "MachineDeployment" "MachineSet"}}
      scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}
      {{- end}}
    {{- end}}
    additionalPrinterColumns:
    {{- range .Columns}}
    - {name: {{.Name}}, type: string, jsonPath: {{quote .Path}}}
    {{- end}}
{{end}}
