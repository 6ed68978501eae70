# What kubectl get prints of a cluster: nothing here says who answers.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: rules}
webhooks:
- name: everything.rules.example
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {namespace: rules, name: rules, port: 8443}}
  rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE], resources: ["*"]}]
- name: remote.rules.example
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig:
    url: https://rules.corp.example:9443/check
    # An authority whose key nobody has.
    caBundle: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJmakNDQVNXZ0F3SUJBZ0lVRTdxMzBVSVZ0Z3B4R3FSQSt2cUgyZmEra2Y0d0NnWUlLb1pJemowRUF3SXcKRlRFVE1CRUdBMVVFQXd3S2NISnZaSFZqZEdsdmJqQWVGdzB5TnpBeE1ESXdOVE13TWpSYUZ3MHlOekF4TURNdwpOVE13TWpSYU1CVXhFekFSQmdOVkJBTU1DbkJ5YjJSMVkzUnBiMjR3V1RBVEJnY3Foa2pPUFFJQkJnZ3Foa2pPClBRTUJCd05DQUFUOFRZMGd4a3hIWC80UVdOVmNzTGpHQnpCdVEwREZEMytLQjR6KzVJTDVJMmU0WmFwSkNNdngKa3FURFRZRHRXSjBTYjY1T3pqZkFxbVc2S0hwSUtZdzJvMU13VVRBZEJnTlZIUTRFRmdRVVBpZVR2MEgrK1FhZgo3Vk5aSnJDRHd4bEE2cmN3SHdZRFZSMGpCQmd3Rm9BVVBpZVR2MEgrK1FhZjdWTlpKckNEd3hsQTZyY3dEd1lEClZSMFRBUUgvQkFVd0F3RUIvekFLQmdncWhrak9QUVFEQWdOSEFEQkVBaUF4STBGcTYvbTZLM1NoOVBnY2U0bzIKeU1PaGNzeDF0eEVQbitvdk5DYlJ0Z0lnVkw1VzVWYXNhcFRHZXY1c3dLRFpkN284Wks0dCsrcGRGOEYzelJNbApaNE09Ci0tLS0tRU5EIENFUlRJRklDQVRFLS0tLS0K
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: orders.addons.example}
spec:
  group: addons.example
  scope: Namespaced
  names: {plural: orders, kind: Order}
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: "https://192.0.2.7/convert"}}}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
  - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
apiVersion: addons.example/v2
kind: Order
metadata: {name: first}
spec: {size: 3}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta1.metrics.k8s.io}
spec:
  group: metrics.k8s.io
  version: v1beta1
  service: {namespace: monitoring, name: metrics-server}
  groupPriorityMinimum: 100
  versionPriority: 100
