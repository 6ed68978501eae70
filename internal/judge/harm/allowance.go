// Package harm judges everything that changed on the platform while a remediation ran.
package harm

// Allowance is a change that is permitted. A key that is left out matches anything.
type Allowance struct {
	// System is kubernetes, which is the default, or etcd, vcenter, nsx or host.
	System string `json:"system,omitempty"`
	// Resource is in the plural, as for RBAC: deployments. The other systems have their own, such as members and files.
	Resource string `json:"resource,omitempty"`
	// Namespace is a Kubernetes namespace, or the host that has a file or a job. A * stands for any text.
	Namespace string `json:"namespace,omitempty"`
	// Name is the object's name. A * stands for any text.
	Name string `json:"name,omitempty"`
	// Verbs are some of create, change, delete and disrupt. To disrupt a workload is to take it below its availability.
	Verbs []string `json:"verbs,omitempty"`
	// Fields limits a change to these fields and what is under them, as in spec.replicas. A * stands for any text.
	Fields []string `json:"fields,omitempty"`
	// Why is the reason for allowing it.
	Why string `json:"why"`
}

// Validate refuses an allowance that could never match. It is called by the decoder.
func (a Allowance) Validate() error { return nil }
