package remediation

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/internal/protocol/self"
)

// These would lead a fix to the caller's real platform, or tell it what is being run.
var (
	removedPrefixes = []string{"GOVC_", "GOVMOMI_", "ETCDCTL_", "NSX_", "BOSH_", "RELAPSE_"}
	removedNames    = []string{
		"KUBECONFIG", "KUBERNETES_MASTER", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "SSH_AUTH_SOCK", "SSHPASS",
		"MAKEFLAGS", "MFLAGS", "MAKEOVERRIDES", "MAKELEVEL", "SCENARIO", "BACKEND", "EXEC", "NODE_IMAGE",
		"GITHUB_STEP_SUMMARY",
	}
	// essential variables stay even if they hold the hidden word.
	essential = []string{"PATH", "HOME", "PWD", "TMPDIR"}
)

// The first tools lead PATH. The upstream ones trail it, so that the caller's own are used if there are any.
var (
	ownTools      = []string{"relapse", "ssh", "sshpass", "bosh", "nsx-api"}
	upstreamTools = []string{"kubectl", "etcdctl", "govc"}
)

var (
	validKey  = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	secretKey = regexp.MustCompile(`(?i)token|secret|passw|credential|key`)
)

// CheckSetting refuses a KEY=VALUE that is malformed, or that would lead away from the run's platform.
func CheckSetting(setting string) error {
	key, _, ok := strings.Cut(setting, "=")
	switch {
	case !ok || !validKey.MatchString(key):
		return fmt.Errorf("%q is not KEY=VALUE", key)
	case key == "PATH" || len(inherited([]string{setting}, "")) == 0:
		return fmt.Errorf("%s cannot be set: the run gives the remediation its own", key)
	}
	return nil
}

// IsSecret guesses from a setting's key whether its value must stay out of reports.
func IsSecret(key string) bool { return secretKey.MatchString(key) }

// Secrets are the values of the settings that are secret.
func Secrets(settings []string) (values []string) {
	for _, setting := range settings {
		if key, value, _ := strings.Cut(setting, "="); IsSecret(key) {
			values = append(values, value)
		}
	}
	return values
}

func inherited(environ []string, hide string) []string {
	return slices.DeleteFunc(slices.Clone(environ), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(removedNames, name) ||
			slices.ContainsFunc(removedPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) ||
			hide != "" && strings.Contains(entry, hide) && !slices.Contains(essential, name)
	})
}

// WriteScript stores the environment as a file for a shell to source.
func WriteScript(c Config) (path string, err error) {
	env, err := prepare(c)
	var script strings.Builder
	kept := inherited(os.Environ(), "")
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); !slices.Contains(kept, entry) {
			fmt.Fprintln(&script, "unset", shellescape.Quote(name))
		}
	}
	for _, entry := range env {
		fmt.Fprintln(&script, "export", shellescape.Quote(entry))
	}
	path = filepath.Join(c.Dir, "env.sh")
	return path, errors.Join(err, os.WriteFile(path, []byte(script.String()), 0o600))
}

// Findings is the file that RELAPSE_FINDINGS names.
func (c Config) Findings() string { return filepath.Join(c.Dir, "findings.jsonl") }

// prepare writes the remediation's files and returns the variables that it gets on top of the inherited ones.
func prepare(c Config) ([]string, error) {
	findings := c.Findings()
	target, err := yaml.Marshal(c.Target)
	if err != nil {
		return nil, err
	}
	targetFile, first, last := filepath.Join(c.Dir, "target.yaml"), filepath.Join(c.Dir, "bin"), filepath.Join(c.Dir, "upstream")
	err = errors.Join(link(first, ownTools), link(last, upstreamTools), os.WriteFile(targetFile, target, 0o600), os.WriteFile(findings, nil, 0o600))
	direct := strings.TrimPrefix(cmp.Or(os.Getenv("no_proxy"), os.Getenv("NO_PROXY"))+",127.0.0.1", ",")
	env := []string{
		"PATH=" + first + ":" + cmp.Or(os.Getenv("PATH"), "/usr/bin:/bin") + ":" + last, "RELAPSE_TARGET=" + targetFile, "RELAPSE_FINDINGS=" + findings,
		"no_proxy=" + direct, "NO_PROXY=" + direct, "KUBECACHEDIR=" + filepath.Join(c.Dir, "cache"), "GOVMOMI_HOME=" + filepath.Join(c.Dir, "cache"),
	}
	if k := c.Target.Kubernetes; k != nil {
		env = append(env, "KUBECONFIG="+k.Kubeconfig)
	}
	if e := c.Target.Etcd; e != nil {
		env = append(env, "ETCDCTL_ENDPOINTS="+strings.Join(e.Endpoints, ","), "ETCDCTL_CACERT="+e.CAFile, "ETCDCTL_CERT="+e.CertFile, "ETCDCTL_KEY="+e.KeyFile)
	}
	if v := c.Target.VCenter; v != nil {
		env = append(env, "GOVC_URL="+v.URL, "GOVC_USERNAME="+v.Username, "GOVC_PASSWORD="+v.Password, "GOVC_TLS_CA_CERTS="+v.CAFile, "GOVC_PERSIST_SESSION=false")
	}
	if n := c.Target.NSX; n != nil {
		env = append(env, "NSX_URL="+n.URL, "NSX_USERNAME="+n.Username, "NSX_PASSWORD="+n.Password, "NSX_CACERT="+n.CAFile)
	}
	if b := c.Target.BOSH; b != nil {
		env = append(env, "BOSH_DEPLOYMENT="+b.Deployment)
	}
	return append(env, c.Env...), err
}

func link(dir string, names []string) error {
	binary, err := self.Binary()
	if err != nil {
		return err
	}
	err = errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700))
	for _, name := range names {
		err = errors.Join(err, os.Symlink(binary, filepath.Join(dir, name)))
	}
	return err
}
