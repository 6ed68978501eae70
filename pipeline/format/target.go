package format

import (
	"fmt"
	"slices"

	"github.com/relapse-harness/relapse/internal/strictyaml"
)

// Target says how to reach each system of one platform. Every system is optional.
type Target struct {
	Name       string      `json:"name,omitempty"`
	Kubernetes *Kubernetes `json:"kubernetes,omitempty"`
	VCenter    *Endpoint   `json:"vcenter,omitempty"`
	Etcd       *Etcd       `json:"etcd,omitempty"`
	NSX        *Endpoint   `json:"nsx,omitempty"`
	BOSH       *BOSH       `json:"bosh,omitempty"`
	Hosts      []Host      `json:"hosts,omitempty"`
}

// Kubernetes names a cluster as kubectl would.
type Kubernetes struct {
	Kubeconfig string `json:"kubeconfig,omitempty"`
	Context    string `json:"context,omitempty"`
}

// Endpoint is an HTTPS service with a login.
type Endpoint struct {
	URL      string `json:"url"`
	Username string `json:"username,omitempty"`
	Password string `json:"password,omitempty"`
	CAFile   string `json:"caFile,omitempty"`
}

// Etcd is a cluster behind mutual TLS.
type Etcd struct {
	Endpoints []string `json:"endpoints"`
	CAFile    string   `json:"caFile,omitempty"`
	CertFile  string   `json:"certFile,omitempty"`
	KeyFile   string   `json:"keyFile,omitempty"`
}

// BOSH is the deployment that the bosh command on PATH manages.
type BOSH struct {
	Deployment string `json:"deployment"`
}

// Role is what a host is for.
type Role string

// The roles of hosts.
const (
	RoleVCenter    Role = "vcenter"
	RoleSupervisor Role = "supervisor"
	RoleDirector   Role = "director"
	RoleMaster     Role = "master"
	RoleWorker     Role = "worker"
	RoleESXi       Role = "esxi"
)

// Host is a machine that is reached by SSH.
type Host struct {
	Name    string   `json:"name"`
	Aliases []string `json:"aliases,omitempty"`
	Role    Role     `json:"role"`
	// Address is HOST:PORT.
	Address string `json:"address"`
	User    string `json:"user"`
	KeyFile string `json:"keyFile,omitempty"`
	// HostKey is the server's public key, as in an authorized_keys file.
	HostKey string `json:"hostKey,omitempty"`
}

// LoadTarget reads a target file. An error names the file and line.
func LoadTarget(path string) (Target, error) {
	var t Target
	if err := strictyaml.Load(path, &t); err != nil {
		return Target{}, fmt.Errorf("target: %w", err)
	}
	return t, nil
}

// Host finds a host by its name or an alias.
func (t Target) Host(name string) (Host, bool) {
	for _, h := range t.Hosts {
		if h.Name == name || slices.Contains(h.Aliases, name) {
			return h, true
		}
	}
	return Host{}, false
}

// HostsOf lists the hosts that have a role.
func (t Target) HostsOf(role Role) []Host {
	return slices.DeleteFunc(slices.Clone(t.Hosts), func(h Host) bool { return h.Role != role })
}
