package embedded

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/sim/internal/cluster/native"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// settings are a replica's flags and files, made fit for a real process.
type settings struct {
	flags []string
	// digest is the same for replicas that start alike, whatever their files are called.
	digest string

	mu    sync.Mutex
	files []stagedFile
}

// stagedFile is a host's file that a flag names.
type stagedFile struct {
	// real is the copy that the process reads. shown is the name in the flag, and onHost is where the host has the file.
	real, shown, onHost string
	// content is nil for a file that is missing, which the component then reports.
	content []byte
}

var (
	plainFlag = regexp.MustCompile(`^--[a-z0-9-]+(=[\w*=,+.-]*)?$`)
	// outward are the words in the names of flags that lead to this machine's files or network.
	outward = regexp.MustCompile(`\b(file|\w+file|path|dir|\w*config|port|address|ip|host|hostname|master|servers|endpoint|url|` +
		`audit|certificate|cert|key)\b`)
	// readOnly are the names of the flags whose file is only read, and holds no further paths or addresses.
	readOnly = regexp.MustCompile(`^--([a-z-]+-(ca-file|cert-file|key-file|certificate|certificate-authority|client-key)|` +
		`etcd-(ca|cert|key)file)$`)
)

func flagName(flag string) string {
	name, _, _ := strings.Cut(flag, "=")
	return name
}

// readSettings keeps a simulated host's flags away from the real machine. It reports and drops a flag that it cannot vouch for.
func (p *plane) readSettings(r native.Replica) (*settings, error) {
	s, fixed, wiring := &settings{}, fixedFlags(r.Component, r.IP), p.wiring(r.Component)
	for _, flag := range r.Args {
		name, value, _ := strings.Cut(flag, "=")
		isWired := slices.ContainsFunc(wiring, func(wired string) bool { return flagName(wired) == name })
		switch {
		case slices.Contains(fixed, flag):
		case name == "--kubeconfig" && r.Component != self.KubeAPIServer:
			file := s.add(r, name, value)
			if err := p.deriveKubeconfig(r, file); err != nil {
				return nil, err
			}
		case !isWired && readOnly.MatchString(name) && !strings.HasPrefix(name, "--audit") && !strings.Contains(value, ","):
			s.add(r, name, value)
		case !isWired && plainFlag.MatchString(flag) && !outward.MatchString(name):
			s.flags = append(s.flags, flag)
		default:
			p.config.Record.NotModelled(fmt.Sprintf("%s's flag %s is not modelled, and was ignored", r.Component, flag))
		}
	}
	for _, flag := range fixed {
		if !slices.ContainsFunc(r.Args, func(given string) bool { return flagName(given) == flagName(flag) }) {
			p.config.Record.NotModelled(fmt.Sprintf("%s without %s is not modelled", r.Component, flagName(flag)))
		}
	}
	if r.Component != self.KubeAPIServer && s.count("--kubeconfig") == 0 {
		return nil, errors.New("invalid configuration: no configuration has been provided")
	}
	sum := sha256.New()
	fmt.Fprintf(sum, "%s %q", r.Component, s.flags)
	for _, file := range s.files {
		fmt.Fprintf(sum, "%q", file.content)
	}
	s.digest = string(sum.Sum(nil))
	return s, nil
}

// add points a flag at a copy of its file.
func (s *settings) add(r native.Replica, flag, name string) *stagedFile {
	file := stagedFile{real: private(fmt.Sprintf("%s/%s.%d.file", r.Component, flag[2:], s.count(flag))), shown: name}
	if onHost, mounted := r.HostPath(name); mounted {
		file.onHost = onHost
		file.content, _ = r.Files.ReadFile(onHost) // See content.
	}
	s.flags, s.files = append(s.flags, flag+"="+file.real), append(s.files, file)
	return &s.files[len(s.files)-1]
}

// count is how often a flag has been given so far.
func (s *settings) count(name string) (times int) {
	for _, flag := range s.flags {
		if flagName(flag) == name {
			times++
		}
	}
	return times
}

// deriveKubeconfig takes only the certificates from the host's kubeconfig, which could also name a real address or program.
func (p *plane) deriveKubeconfig(r native.Replica, file *stagedFile) error {
	if file.content == nil {
		return fmt.Errorf("stat %s: no such file or directory", file.shown)
	}
	config, err := clientcmd.Load(file.content)
	if err != nil {
		return fmt.Errorf("error loading config file %q: %w", file.shown, err)
	}
	current := config.Contexts[config.CurrentContext]
	if current == nil || config.Clusters[current.Cluster] == nil || config.AuthInfos[current.AuthInfo] == nil {
		return fmt.Errorf("invalid configuration: %s has no usable current context", file.shown)
	}
	cluster, user := config.Clusters[current.Cluster], config.AuthInfos[current.AuthInfo]
	if cluster.Server != r.Server {
		p.config.Record.NotModelled("another server in " + file.shown + " is not modelled, and was ignored")
	}
	if user.ClientCertificateData == nil || cluster.CertificateAuthorityData == nil {
		p.config.Record.NotModelled("anything but embedded certificates in " + file.shown + " is not modelled, and was ignored")
	}
	const name = "kubernetes"
	cluster = &clientcmdapi.Cluster{Server: p.config.Server(), CertificateAuthorityData: cluster.CertificateAuthorityData}
	user = &clientcmdapi.AuthInfo{ClientCertificateData: user.ClientCertificateData, ClientKeyData: user.ClientKeyData}
	file.content, err = clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: user},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
	return err
}

func (s *settings) hostNames() *strings.Replacer {
	var pairs []string
	for _, file := range s.files {
		pairs = append(pairs, file.real, file.shown)
	}
	return strings.NewReplacer(pairs...)
}

func (s *settings) stage() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, file := range s.files {
		err = errors.Join(err, file.stage())
	}
	return err
}

func (f stagedFile) stage() error {
	if f.content == nil {
		return os.RemoveAll(f.real)
	}
	return errors.Join(os.MkdirAll(filepath.Dir(f.real), 0o700), os.WriteFile(f.real, f.content, 0o600))
}

func (s *settings) refresh(host shell.FS, name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range s.files {
		if file := &s.files[i]; file.onHost == name {
			file.content, _ = host.ReadFile(name) // See content.
			_ = file.stage()                      // The component reports a file that it cannot read.
		}
	}
}
