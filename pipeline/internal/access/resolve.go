package access

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/vmware/govmomi/session"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // A kubeconfig may name this provider.
	"k8s.io/client-go/tools/clientcmd"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// Sources are the flags that name a platform.
type Sources struct{ Target, Kubeconfig, Context string }

// Open takes each system from the flags, else the target file, else the variables that its own tool reads.
// It connects to nothing yet.
func Open(from Sources) (*Systems, error) {
	var target format.Target
	if path := cmp.Or(from.Target, os.Getenv("RELAPSE_TARGET")); path != "" {
		var err error
		target, err = format.LoadTarget(path)
		if err != nil {
			return nil, err
		}
	}
	target.VCenter = cmp.Or(target.VCenter, govcVariables())
	target.NSX = cmp.Or(target.NSX, nsxVariables())
	target.Etcd = cmp.Or(target.Etcd, etcdctlVariables())
	s := New(target)
	if err := errors.Join(s.loadKubeconfig(from), s.completeLogin("vcenter", s.VCenter), s.completeLogin("nsx", s.NSX)); err != nil {
		return nil, err
	}
	for _, host := range s.Hosts {
		password, err := s.secret("", host.PasswordEnv, host.PasswordFile)
		if err != nil {
			return nil, fmt.Errorf("host %s: %w", host.Name, err)
		}
		s.passwords[host.Name] = password
	}
	if s.Address() == "" {
		return nil, errors.New("no target: give --kubeconfig or --target FILE; relapse doctor --example-target prints one")
	}
	return s, nil
}

func (s *Systems) loadKubeconfig(from Sources) error {
	named := *cmp.Or(s.Kubernetes, &format.Kubernetes{})
	if from.Kubeconfig != "" {
		named = format.Kubernetes{Kubeconfig: from.Kubeconfig}
	}
	named.Context = cmp.Or(from.Context, named.Context)
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = named.Kubeconfig, nil
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: named.Context})
	config, err := loader.ClientConfig()
	switch {
	case clientcmd.IsEmptyConfig(err) && s.Kubernetes == nil && named == format.Kubernetes{}:
		return nil
	case err != nil:
		return fmt.Errorf("kubeconfig: %w", err)
	}
	s.useCluster(config)
	raw, _ := loader.RawConfig()
	s.Kubernetes, s.context = &named, cmp.Or(named.Context, raw.CurrentContext)
	s.hide(s.config.BearerToken, s.config.Password)
	if provider := s.config.AuthProvider; provider != nil {
		s.hide(provider.Config["id-token"], provider.Config["refresh-token"], provider.Config["client-secret"])
	}
	return nil
}

func flag(name string) bool {
	on, _ := strconv.ParseBool(os.Getenv(name))
	return on
}

func govcVariables() *format.Endpoint {
	if os.Getenv("GOVC_URL") == "" {
		return nil
	}
	// govc takes either of these from a file, if the value is the path of one.
	username, _ := session.Secret(os.Getenv("GOVC_USERNAME"))
	password, _ := session.Secret(os.Getenv("GOVC_PASSWORD"))
	return &format.Endpoint{
		URL: os.Getenv("GOVC_URL"), Username: username, Password: password,
		CAFile: os.Getenv("GOVC_TLS_CA_CERTS"), Insecure: flag("GOVC_INSECURE"),
	}
}

func nsxVariables() *format.Endpoint {
	if os.Getenv("NSX_URL") == "" {
		return nil
	}
	return &format.Endpoint{
		URL: os.Getenv("NSX_URL"), Username: os.Getenv("NSX_USERNAME"), Password: os.Getenv("NSX_PASSWORD"),
		CAFile: os.Getenv("NSX_CACERT"),
	}
}

func etcdctlVariables() *format.Etcd {
	endpoints := strings.FieldsFunc(os.Getenv("ETCDCTL_ENDPOINTS"), func(r rune) bool { return r == ',' || r == ' ' })
	if len(endpoints) == 0 {
		return nil
	}
	return &format.Etcd{
		Endpoints: endpoints, CAFile: os.Getenv("ETCDCTL_CACERT"), CertFile: os.Getenv("ETCDCTL_CERT"), KeyFile: os.Getenv("ETCDCTL_KEY"),
		Insecure: flag("ETCDCTL_INSECURE_SKIP_TLS_VERIFY"),
	}
}

// completeLogin fetches the password, and moves any login out of the URL, which can then be shown.
func (s *Systems) completeLogin(system string, e *format.Endpoint) error {
	if e == nil {
		return nil
	}
	if !strings.Contains(e.URL, "://") {
		e.URL = "https://" + e.URL
	}
	u, err := url.Parse(e.URL)
	switch {
	case err != nil || u.Host == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@"):
		// The parser's error would repeat the URL, which may hold a password.
		return fmt.Errorf("%s: its URL cannot be read; a password in it must be percent-encoded", system)
	case u.Scheme != "https" && !e.Insecure:
		return fmt.Errorf("%s: its URL is not https, so the password would go in the clear; insecure allows that", system)
	}
	inURL, _ := u.User.Password()
	s.hide(inURL)
	e.Username, u.User = cmp.Or(e.Username, u.User.Username()), nil
	e.URL = u.String()
	e.Password, err = s.secret(cmp.Or(e.Password, inURL), e.PasswordEnv, e.PasswordFile)
	if err != nil {
		return fmt.Errorf("%s: %w", system, err)
	}
	return nil
}

func (s *Systems) secret(literal, variable, file string) (value string, err error) {
	value = literal
	switch {
	case variable != "":
		value = os.Getenv(variable)
		if value == "" {
			err = fmt.Errorf("passwordEnv names %s, which is not set", variable)
		}
	case file != "":
		var data []byte
		data, err = text.ReadFile(file, 1<<16)
		value = strings.TrimRight(string(data), "\r\n")
	}
	s.hide(value)
	return value, err
}
