# All that relapse doctor needs in a cluster. It can write nothing, and read no Secret.
# To tell why calls to a healthy webhook fail, it also needs get on that webhook's own Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: relapse-doctor}
rules:
- {apiGroups: [""], resources: [services, pods, events, configmaps, namespaces], verbs: [get, list]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
- {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [list]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [kube-controller-manager, kube-scheduler], verbs: [get]}
- {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], verbs: [list]}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list]}
- {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [list]}
- {apiGroups: [cluster.x-k8s.io], resources: [clusters, machines, machinehealthchecks], verbs: [list]}
- {apiGroups: [cns.vmware.com], resources: [cnsnodevmattachments], verbs: [list]}
- {nonResourceURLs: [/metrics], verbs: [get]}
