apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: contentlibraries.imageregistry.vmware.com}
spec:
  group: imageregistry.vmware.com
  scope: Namespaced
  names: {kind: ContentLibrary, plural: contentlibraries}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
    additionalPrinterColumns: [{name: vSphereName, type: string, jsonPath: .status.name}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clustervirtualmachineimages.vmoperator.vmware.com}
spec:
  group: vmoperator.vmware.com
  scope: Cluster
  names: {kind: ClusterVirtualMachineImage, plural: clustervirtualmachineimages, shortNames: [cvmi]}
  versions:
  - name: v1alpha2
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
    additionalPrinterColumns: [{name: Display-Name, type: string, jsonPath: .status.name}]
