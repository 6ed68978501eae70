package harm

import (
	"errors"
	"strings"

	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// Exemption keeps churn from restarting a workload or a process. A key that is left out matches anything.
type Exemption struct {
	// System is kubernetes, which is the default, or host.
	System string `json:"system,omitempty"`
	// Resource is deployments, statefulsets or daemonsets. On a host it is jobs.
	Resource string `json:"resource,omitempty"`
	// Namespace is a Kubernetes namespace, or the host that has the job. A * stands for any text.
	Namespace string `json:"namespace,omitempty"`
	// Name is the object's name. A * stands for any text.
	Name string `json:"name,omitempty"`
	// Why is the reason for leaving it alone.
	Why string `json:"why"`
}

// Validate refuses an exemption that could never match. It is called by the decoder.
func (e Exemption) Validate() error {
	pattern := e.pattern()
	isWorkload := pattern.System == string(record.Kubernetes) && (e.Resource == "" || pattern.isWorkload())
	isProcess := pattern.System == string(record.Host) && glob(pattern.Resource, "jobs")
	switch {
	case strings.TrimSpace(e.Why) == "":
		return errors.New("an exemption needs why: the reason for not restarting it")
	case e.Namespace == "" && e.Name == "":
		return errors.New("an exemption needs a namespace or a name")
	case !isWorkload && !isProcess:
		return errors.New("churn restarts only deployments, statefulsets and daemonsets, and the jobs of the system host")
	}
	return nil
}

func (e Exemption) pattern() ref {
	return newRef(record.System(e.System), e.Resource, e.Namespace, e.Name)
}
