package format

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Target says how to reach each system of one platform. Every system is optional.
// A path may begin with ~, and is otherwise relative to the target file.
type Target struct {
	// Name is what heal shows before it asks.
	Name       string      `json:"name,omitempty"`
	Kubernetes *Kubernetes `json:"kubernetes,omitempty"`
	VCenter    *Endpoint   `json:"vcenter,omitempty"`
	Etcd       *Etcd       `json:"etcd,omitempty"`
	NSX        *Endpoint   `json:"nsx,omitempty"`
	BOSH       *BOSH       `json:"bosh,omitempty"`
	Hosts      []Host      `json:"hosts,omitempty"`
	// StateDir is where heal keeps its lock, its journal and the objects that it saves.
	StateDir string `json:"stateDir,omitempty"`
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
	// PasswordEnv names a variable that holds the password.
	PasswordEnv string `json:"passwordEnv,omitempty"`
	// PasswordFile is a file that holds it.
	PasswordFile string `json:"passwordFile,omitempty"`
	// CAFile takes the place of the system's authorities.
	CAFile string `json:"caFile,omitempty"`
	// Insecure turns off the check of the certificate.
	Insecure bool `json:"insecure,omitempty"`
}

// Validate is called as the file is read.
func (e Endpoint) Validate() error {
	if e.URL == "" {
		return errors.New("url is missing")
	}
	return oneSource(e.Password, e.PasswordEnv, e.PasswordFile)
}

func oneSource(sources ...string) error {
	if len(slices.DeleteFunc(sources, func(s string) bool { return s == "" })) > 1 {
		return errors.New("give the password in one way only")
	}
	return nil
}

// Etcd is a cluster behind mutual TLS.
type Etcd struct {
	Endpoints []string `json:"endpoints"`
	CAFile    string   `json:"caFile,omitempty"`
	CertFile  string   `json:"certFile,omitempty"`
	KeyFile   string   `json:"keyFile,omitempty"`
	// Insecure turns off the check of the members' certificates.
	Insecure bool `json:"insecure,omitempty"`
}

// Validate is called as the file is read.
func (e Etcd) Validate() error {
	if len(e.Endpoints) == 0 {
		return errors.New("endpoints is missing")
	}
	return nil
}

// BOSH is the deployment that the bosh command on PATH manages. Unless hosts lists
// masters or workers, they are found and reached through that command.
type BOSH struct {
	Deployment string `json:"deployment"`
}

// Validate is called as the file is read.
func (b BOSH) Validate() error {
	if b.Deployment == "" {
		return errors.New("deployment is missing")
	}
	return nil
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
	RoleJump       Role = "jump"
)

// Host is a machine that is reached by SSH. With no key and no password, the SSH agent is asked.
type Host struct {
	Name    string   `json:"name"`
	Aliases []string `json:"aliases,omitempty"`
	Role    Role     `json:"role"`
	// Address is HOST or HOST:PORT.
	Address string `json:"address"`
	User    string `json:"user"`
	KeyFile string `json:"keyFile,omitempty"`
	// PasswordEnv names a variable that holds a password.
	PasswordEnv string `json:"passwordEnv,omitempty"`
	// PasswordFile is a file that holds one.
	PasswordFile string `json:"passwordFile,omitempty"`
	// JumpHost names another of the hosts, through which this one is reached.
	JumpHost string `json:"jumpHost,omitempty"`
	// HostKey is the server's public key, as in an authorized_keys file.
	HostKey string `json:"hostKey,omitempty"`
	// KnownHostsFile is where the key is looked up if HostKey is empty. The default is ~/.ssh/known_hosts.
	KnownHostsFile string `json:"knownHostsFile,omitempty"`
	// Insecure turns off the check of the host's key.
	Insecure bool `json:"insecure,omitempty"`
}

// Validate is called as the file is read.
func (h Host) Validate() error {
	roles := []string{
		string(RoleVCenter), string(RoleSupervisor), string(RoleDirector), string(RoleMaster), string(RoleWorker), string(RoleESXi),
		string(RoleJump),
	}
	switch {
	case h.Name == "" || h.Role == "" || h.Address == "" || h.User == "":
		return errors.New("a host needs name, role, address and user")
	case !slices.Contains(roles, string(h.Role)):
		return text.Unknown("role", string(h.Role), roles)
	}
	return oneSource(h.PasswordEnv, h.PasswordFile)
}

// LoadTarget reads a target file, and makes its paths absolute. An error names the file and line.
func LoadTarget(path string) (Target, error) {
	var t Target
	err := strictyaml.Load(path, &t)
	for _, file := range t.paths() {
		if err == nil && *file != "" {
			*file, err = locate(*file, filepath.Dir(path))
		}
	}
	if err == nil {
		err = t.checkJumpHosts()
	}
	if err != nil {
		return Target{}, fmt.Errorf("target: %w", err)
	}
	return t, nil
}

func (t Target) checkJumpHosts() error {
	for _, h := range t.Hosts {
		jump, listed := t.Host(h.JumpHost)
		if h.JumpHost != "" && (!listed || jump.JumpHost != "") {
			return fmt.Errorf("host %s: its jumpHost %q must be one of the hosts, and have no jumpHost itself", h.Name, h.JumpHost)
		}
	}
	return nil
}

func (t *Target) paths() []*string {
	paths := []*string{&t.StateDir}
	if t.Kubernetes != nil {
		paths = append(paths, &t.Kubernetes.Kubeconfig)
	}
	if e := t.Etcd; e != nil {
		paths = append(paths, &e.CAFile, &e.CertFile, &e.KeyFile)
	}
	for _, e := range []*Endpoint{t.VCenter, t.NSX} {
		if e != nil {
			paths = append(paths, &e.CAFile, &e.PasswordFile)
		}
	}
	for i := range t.Hosts {
		paths = append(paths, &t.Hosts[i].KeyFile, &t.Hosts[i].PasswordFile, &t.Hosts[i].KnownHostsFile)
	}
	return paths
}

func locate(path, base string) (string, error) {
	if path == "~" || strings.HasPrefix(path, "~/") {
		home, err := os.UserHomeDir()
		return filepath.Join(home, path[1:]), err
	} else if filepath.IsAbs(path) {
		return path, nil
	}
	return filepath.Abs(filepath.Join(base, path))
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
