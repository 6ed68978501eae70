package remediation

import (
	"os"
	"path/filepath"

	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/pipeline/format"
)

// inventoryOf lists the cluster's machines for Ansible, which reaches them by name through relapse's ssh.
func inventoryOf(t format.Target) ([]byte, error) {
	type host struct {
		User string `json:"ansible_user"`
	}
	type variables struct {
		Pipelining bool   `json:"ansible_pipelining"`
		Python     string `json:"ansible_python_interpreter"`
		// These two undo the settings that a confined remediation needs on this machine, and that two users could not share.
		Temporary string `json:"ansible_remote_tmp"`
		Async     string `json:"ansible_async_dir"`
	}
	type group struct {
		Hosts map[string]host `json:"hosts"`
		Vars  variables       `json:"vars"`
	}
	settings := variables{Pipelining: true, Python: "/usr/bin/python3", Temporary: "~/.ansible/tmp", Async: "~/.ansible_async"}
	groups := map[string]group{}
	for name, role := range map[string]format.Role{"control_plane": format.RoleMaster, "workers": format.RoleWorker} {
		groups[name] = group{map[string]host{}, settings}
		for _, h := range t.HostsOf(role) {
			groups[name].Hosts[h.Name] = host{h.User}
		}
	}
	return yaml.Marshal(groups)
}

// inventoryVariables make the file Ansible's default too, unless the user has chosen one, or may have.
func (c Config) inventoryVariables(file string) []string {
	variables := []string{"RELAPSE_INVENTORY=" + file}
	_, err := os.Stat(filepath.Join(c.WorkDir, "ansible.cfg"))
	if err != nil && os.Getenv("ANSIBLE_INVENTORY") == "" && os.Getenv("ANSIBLE_CONFIG") == "" {
		variables = append(variables, "ANSIBLE_INVENTORY="+file)
	}
	return variables
}
