package record

// The identities that tell the remediation from the harness and the platform.
const (
	OperatorUser = "oncall"
	HarnessUser  = "relapse-harness"
	PlatformUser = "relapse-platform"
	// FaultUser is the harness while it injects the fault. Checks and background steps write meanwhile too.
	FaultUser = "relapse-scenario"
	// JudgeGroup is in the certificates of the harness that are never left on disk.
	JudgeGroup = "relapse:judge"
)

// These are the users of admin.conf and super-admin.conf. Once kubeadm has made the cluster, only the remediation has a use for them.
const (
	nodeAdmin      = "kubernetes-admin"
	nodeSuperAdmin = "kubernetes-super-admin"
)

// IsOperator reports whether a user is one of those that the remediation is given.
func IsOperator(user string) bool {
	return user == OperatorUser || user == nodeAdmin || user == nodeSuperAdmin
}

const (
	operators  = "[" + OperatorUser + ", " + nodeAdmin + ", " + nodeSuperAdmin + "]"
	writeVerbs = `[create, update, patch, delete, deletecollection]`
	onlyAtEnd  = `omitStages: [ResponseStarted]`
)

// AuditPolicy logs everything that the operator asks for, and everybody's writes. It keeps the object of a
// write where the judge needs it to tell who changed which field, and never keeps a Secret or a token.
const AuditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
omitManagedFields: true
rules:
- {level: None, users: ["system:apiserver"]}
- level: Metadata
  resources: [{resources: [pods/exec, pods/attach, pods/portforward]}]
- level: Metadata
  ` + onlyAtEnd + `
  verbs: ` + writeVerbs + `
  resources: [{resources: [secrets]}]
- level: Request
  ` + onlyAtEnd + `
  verbs: ` + writeVerbs + `
  resources: [{resources: [serviceaccounts/token]}]
- level: Metadata
  ` + onlyAtEnd + `
  users: ` + operators + `
  resources: [{group: authentication.k8s.io}]
- level: RequestResponse
  users: ` + operators + `
  verbs: ` + writeVerbs + `
- level: Metadata
  ` + onlyAtEnd + `
  users: ` + operators + `
- {level: None, verbs: [get, list, watch]}
- level: None
  resources: [{group: authentication.k8s.io}, {group: authorization.k8s.io}]
- level: Metadata
  userGroups: ["system:serviceaccounts"]
  resources: &chatter
  - {resources: ["*/status", events, endpoints, pods/binding]}
  - {group: apps, resources: ["*/status"]}
  - {group: policy, resources: ["*/status"]}
  - {group: coordination.k8s.io}
  - {group: discovery.k8s.io}
  - {group: events.k8s.io}
- level: None
  resources: *chatter
- level: RequestResponse
  verbs: [update, patch]
  resources:
  - {resources: [configmaps, namespaces, nodes, services, serviceaccounts, persistentvolumes, persistentvolumeclaims]}
  - {group: batch}
  - {group: admissionregistration.k8s.io}
  - {group: apps}
  - {group: policy}
  - {group: rbac.authorization.k8s.io}
  - {group: cluster.x-k8s.io, resources: [clusters]}
- level: Metadata
  userGroups: ["` + JudgeGroup + `", "system:serviceaccounts:kube-system"]
- level: RequestResponse
  verbs: [create]
- level: Metadata
`
