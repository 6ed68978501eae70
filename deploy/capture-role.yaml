# All that relapse capture needs in a cluster. The role can write nothing, and can read no Secret.
#
# RBAC cannot say "everything but Secrets", so add a rule for each group of custom resources that you want in the capture.
# relapse capture names whatever it was denied. With leave to list Secrets, it also saves their names and keys.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: relapse-capture}
rules:
- apiGroups: [""]
  resources: [configmaps, endpoints, events, limitranges, namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods,
    podtemplates, replicationcontrollers, resourcequotas, serviceaccounts, services]
  verbs: [list]
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
- apiGroups: [admissionregistration.k8s.io, apiextensions.k8s.io, apiregistration.k8s.io, apps, autoscaling, batch, certificates.k8s.io,
    coordination.k8s.io, discovery.k8s.io, flowcontrol.apiserver.k8s.io, networking.k8s.io, node.k8s.io, policy,
    rbac.authorization.k8s.io, resource.k8s.io, scheduling.k8s.io, storage.k8s.io, storagemigration.k8s.io]
  resources: ["*"]
  verbs: [list]
