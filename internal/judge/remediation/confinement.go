package remediation

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/relapse-harness/relapse/internal/plumbing/confine"
)

var (
	temporaryFolders = []string{"/tmp", "/var/tmp", "/dev/shm"}
	harmlessDevices  = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/pts"}
	// accountServices tell a program the name and home of a user who is not in /etc/passwd.
	accountServices = []string{"/var/lib/sss/pipes/nss", "/run/nslcd/socket", "/run/systemd/userdb"}
)

// confinement is the policy of a remediation that is Confined.
func (c Config) confinement() (*confine.Policy, error) {
	reach, err := c.addresses()
	if err != nil {
		return nil, err
	}
	here, err := filepath.Abs(c.WorkDir)
	if err != nil {
		return nil, fmt.Errorf("find the current folder: %w", err)
	}
	temporary, err := filepath.Abs(os.TempDir())
	if err != nil {
		return nil, fmt.Errorf("find the temporary folder: %w", err)
	}
	policy := &confine.Policy{Reach: reach, Sockets: accountServices, AsUser: true}
	policy.Write = slices.Concat([]string{c.Dir, temporary}, temporaryFolders, harmlessDevices)
	// A container starts in /, which would be the whole machine.
	if here != "/" {
		policy.Write = append(policy.Write, here)
	}
	// The run's folder is a temporary one, but holds the record of what the remediation does.
	policy.Protect = []string{filepath.Dir(c.Dir)}
	for _, home := range homes() {
		policy.Protect = append(policy.Protect, home, filepath.Join(home, ".kube"), filepath.Join(home, ".ssh"))
	}
	return policy, nil
}

// cacheVariables move what programs write for themselves out of the home, which a confined remediation can only read.
func (c Config) cacheVariables() []string {
	cache := filepath.Join(c.Dir, "cache")
	variables := []string{
		"XDG_CACHE_HOME=" + cache, "XDG_STATE_HOME=" + cache, "PYTHONDONTWRITEBYTECODE=1", "GIT_OPTIONAL_LOCKS=0",
		"ANSIBLE_LOCAL_TEMP=" + cache + "/ansible", "ANSIBLE_SSH_CONTROL_PATH_DIR=" + cache + "/ansible",
		// Ansible uses these two on every host, this machine included.
		fmt.Sprint("ANSIBLE_REMOTE_TEMP=/tmp/ansible-", os.Getuid()), fmt.Sprint("ANSIBLE_ASYNC_DIR=/tmp/ansible-", os.Getuid()),
	}
	// Ansible makes its folder if there is none. One that exists may hold the user's collections.
	if _, err := os.Stat(cmp.Or(os.Getenv("ANSIBLE_HOME"), filepath.Join(os.Getenv("HOME"), ".ansible"))); err != nil {
		variables = append(variables, "ANSIBLE_HOME="+cache+"/ansible")
	}
	return variables
}
