# All that relapse doctor needs in a cluster. It can write nothing, and read no Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: relapse-doctor}
rules:
- {apiGroups: [""], resources: [services, pods, events, configmaps, namespaces], verbs: [get, list]}
- {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [list]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
- {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], verbs: [list]}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list]}
- {apiGroups: [cluster.x-k8s.io], resources: [clusters, machines, machinehealthchecks], verbs: [list]}
- {apiGroups: [cns.vmware.com], resources: [cnsnodevmattachments], verbs: [list]}
