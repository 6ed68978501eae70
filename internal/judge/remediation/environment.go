package remediation

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// These would lead a fix to the caller's real platform, or tell it what is being run.
var (
	removedPrefixes = []string{"GOVC_", "GOVMOMI_", "ETCDCTL_", "NSX_", "BOSH_", "RELAPSE_"}
	removedNames    = []string{
		"KUBECONFIG", "KUBERNETES_MASTER", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "SSH_AUTH_SOCK", "SSHPASS",
		"MAKEFLAGS", "MFLAGS", "MAKEOVERRIDES", "MAKELEVEL", "SCENARIO", "BACKEND", "EXEC", "NODE_IMAGE", "ISOLATE",
		"GITHUB_STEP_SUMMARY",
	}
	// These lead Helm and Ansible past KUBECONFIG. They are not inherited, but --env can set them.
	// https://helm.sh/docs/helm/helm/ and https://docs.ansible.com/ansible/latest/collections/kubernetes/core/k8s_module.html
	uninheritedPrefixes = []string{"HELM_KUBE", "K8S_AUTH_"}
	// essential variables stay even if they hold the hidden word.
	essential = []string{"PATH", "HOME", "PWD", "TMPDIR"}
)

// The first tools lead PATH. The upstream ones trail it, so that the caller's own are used if there are any.
var (
	standInTools  = []string{"ssh", "scp", "sftp", "rsync", "sshpass", "bosh", "nsx-api"}
	ownTools      = append([]string{"relapse"}, standInTools...)
	upstreamTools = []string{"kubectl", "etcdctl", "etcdutl", "govc"}
)

var validKey = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// CheckSetting refuses a KEY=VALUE that is malformed, or that would lead away from the run's platform.
func CheckSetting(setting string) error {
	key, _, ok := strings.Cut(setting, "=")
	switch {
	case !ok || !validKey.MatchString(key):
		return fmt.Errorf("%q is not KEY=VALUE", key)
	case key == "PATH" || removed(key):
		return fmt.Errorf("%s cannot be set: the run gives the remediation its own", key)
	}
	return nil
}

func hasPrefix(name string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

func removed(name string) bool {
	return slices.Contains(removedNames, name) || hasPrefix(name, removedPrefixes)
}

func inherited(environ []string, hide string) (kept []string) {
	for _, entry := range environ {
		name, _, _ := strings.Cut(entry, "=")
		tells := hide != "" && strings.Contains(entry, hide) && !slices.Contains(essential, name)
		if !tells && !removed(name) && !hasPrefix(name, uninheritedPrefixes) {
			kept = append(kept, entry)
		}
	}
	return kept
}

// override returns an environment that has each name once, with the last value that it was given.
func override(environ, settings []string) (merged []string) {
	index := map[string]int{}
	for _, entry := range slices.Concat(environ, settings) {
		name, _, _ := strings.Cut(entry, "=")
		if i, known := index[name]; known {
			merged[i] = entry
			continue
		}
		index[name] = len(merged)
		merged = append(merged, entry)
	}
	return merged
}

// Findings is the file that RELAPSE_FINDINGS names.
func (c Config) Findings() string { return filepath.Join(c.Dir, "findings.jsonl") }

// toolFolders are the first and the last on the remediation's PATH.
func (c Config) toolFolders() (first, last string) {
	return filepath.Join(c.Dir, "bin"), filepath.Join(c.Dir, "upstream")
}

// prepare writes the remediation's files and returns the variables that it gets on top of the inherited ones.
// It can be called again while a remediation runs, and then keeps the findings.
func prepare(c Config) ([]string, error) {
	target, err := yaml.Marshal(c.Target)
	if err != nil {
		return nil, fmt.Errorf("write the target file: %w", err)
	}
	targetFile, pageFile := filepath.Join(c.Dir, "target.yaml"), filepath.Join(c.Dir, "page.txt")
	inventory, err := inventoryOf(c.Target)
	if err != nil {
		return nil, fmt.Errorf("write Ansible's inventory: %w", err)
	}
	inventoryFile := filepath.Join(c.Dir, "inventory.yaml")
	first, last := c.toolFolders()
	if err := errors.Join(link(first, ownTools), link(last, upstreamTools)); err != nil {
		return nil, err
	}
	page := strings.TrimSpace(cmp.Or(c.Page, quietPage)) + "\n"
	err = errors.Join(refresh(targetFile, target), refresh(inventoryFile, inventory), refresh(pageFile, []byte(page)), create(c.Findings()))
	if err != nil {
		return nil, err
	}
	direct := strings.TrimPrefix(cmp.Or(os.Getenv("no_proxy"), os.Getenv("NO_PROXY"))+",127.0.0.1", ",")
	cache := filepath.Join(c.Dir, "cache")
	env := []string{
		"PATH=" + first + ":" + cmp.Or(os.Getenv("PATH"), "/usr/bin:/bin") + ":" + last,
		"RELAPSE_TARGET=" + targetFile, "RELAPSE_FINDINGS=" + c.Findings(), "RELAPSE_PAGE=" + pageFile,
		"no_proxy=" + direct, "NO_PROXY=" + direct, "KUBECACHEDIR=" + cache, "GOVMOMI_HOME=" + cache,
	}
	return slices.Concat(env, c.inventoryVariables(inventoryFile), logins(c.Target), c.Env), nil
}

// quietPage is the page of a run that has no symptom, such as a control.
const quietPage = "A colleague thinks that something looks odd, and cannot say what."

// logins are the variables that each system's own client reads.
func logins(t format.Target) (env []string) {
	if k := t.Kubernetes; k != nil {
		env = append(env, "KUBECONFIG="+k.Kubeconfig)
	}
	if e := t.Etcd; e != nil {
		env = append(env, "ETCDCTL_ENDPOINTS="+strings.Join(e.Endpoints, ","),
			"ETCDCTL_CACERT="+e.CAFile, "ETCDCTL_CERT="+e.CertFile, "ETCDCTL_KEY="+e.KeyFile)
	}
	if v := t.VCenter; v != nil {
		env = append(env, "GOVC_URL="+v.URL, "GOVC_USERNAME="+v.Username, "GOVC_PASSWORD="+v.Password,
			"GOVC_TLS_CA_CERTS="+v.CAFile, "GOVC_PERSIST_SESSION=false")
	}
	if n := t.NSX; n != nil {
		env = append(env, "NSX_URL="+n.URL, "NSX_USERNAME="+n.Username, "NSX_PASSWORD="+n.Password, "NSX_CACERT="+n.CAFile)
	}
	if b := t.BOSH; b != nil {
		env = append(env, "BOSH_DEPLOYMENT="+b.Deployment)
	}
	return env
}

// refresh leaves a file alone if it is up to date, since a running tool may be reading it.
func refresh(path string, content []byte) error {
	present, err := os.ReadFile(path)
	if err == nil && bytes.Equal(present, content) {
		return nil
	}
	return os.WriteFile(path, content, 0o600)
}

// create makes an empty file, unless something of that name is there.
func create(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return file.Close()
}

func link(dir string, names []string) error {
	binary, err := self.Binary()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for _, name := range names {
		err := os.Symlink(binary, filepath.Join(dir, name))
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}
