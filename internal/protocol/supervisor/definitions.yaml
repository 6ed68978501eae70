{{range .}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: {{.Plural}}.{{.Group}}}
spec:
  group: {{.Group}}
  scope: Namespaced
  names: {kind: {{.Kind}}, plural: {{.Plural}}}
  versions:
  - name: {{.Version}}
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
    {{- if .Status}}
    subresources: {status: {}}
    {{- end}}
    additionalPrinterColumns:
    {{- range .Columns}}
    - {name: {{.Name}}, type: string, jsonPath: {{quote .Path}}}
    {{- end}}
{{end}}
