package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"path"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/relapse-harness/relapse/internal/plumbing/relay"
)

var errNoKubeconfig = errors.New("no kubeconfig names a server")

// kubeconfig is what the real kubectl is given: the file of --kubeconfig, else that of KUBECONFIG or ~/.kube/config, else the
// machine's own identity. It leads to each server over this machine's network, through a loopback port that closes when ctx ends.
func (c *Call) kubeconfig(ctx context.Context, flag string) (*api.Config, error) {
	variable := c.Shell.Getenv("KUBECONFIG")
	if flag == "" && strings.Contains(variable, ":") {
		return nil, c.NotModelled("a list of files in KUBECONFIG")
	}
	name := cmp.Or(flag, variable, path.Join(c.Shell.Getenv("HOME"), ".kube/config"))
	data, err := c.ReadFile(name)
	if flag != "" || variable != "" {
		c.missedIn(err)
	}
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && flag != "":
		return nil, fmt.Errorf("error: stat %s: no such file or directory", name)
	case missing && variable != "":
		return nil, errNoKubeconfig
	case err != nil && flag == "" && variable == "":
		return c.Shell.ownKubeconfig(ctx)
	}
	var config *api.Config
	if err == nil {
		config, err = clientcmd.Load(data)
	}
	if err != nil {
		return nil, fmt.Errorf("error: error loading config file %q: %w", name, err)
	}
	// Without a server, kubectl would turn to the real machine's port 8080.
	if current := config.Contexts[config.CurrentContext]; current == nil || config.Clusters[current.Cluster] == nil {
		return nil, errNoKubeconfig
	}
	return config, c.confine(ctx, config, path.Dir(c.Shell.Abs(name)))
}

// confine leaves nothing in a kubeconfig that would lead to the real machine's files, programs or network.
func (c *Call) confine(ctx context.Context, config *api.Config, folder string) (err error) {
	embed := func(name *string, data *[]byte) {
		if *name == "" || err != nil {
			return
		}
		if !path.IsAbs(*name) {
			*name = path.Join(folder, *name)
		}
		*data, err = c.ReadFile(*name)
		*name = ""
	}
	for _, user := range config.AuthInfos {
		if user.Exec != nil || user.AuthProvider != nil {
			return c.NotModelled("a kubeconfig with a credential plugin")
		}
		token := []byte(user.Token)
		embed(&user.ClientCertificate, &user.ClientCertificateData)
		embed(&user.ClientKey, &user.ClientKeyData)
		embed(&user.TokenFile, &token)
		user.Token = strings.TrimSpace(string(token))
	}
	for _, known := range config.Contexts {
		if config.Clusters[known.Cluster] == nil {
			return c.NotModelled("a kubeconfig with a context that has no cluster")
		}
	}
	for _, cluster := range config.Clusters {
		server, invalid := url.Parse(cluster.Server)
		if cluster.ProxyURL != "" || invalid != nil || server.Scheme != "https" {
			return c.NotModelled("a kubeconfig with a proxy, or with a server that is not https,")
		}
		embed(&cluster.CertificateAuthority, &cluster.CertificateAuthorityData)
		err = errors.Join(err, c.Shell.relay(ctx, cluster, server))
	}
	return err
}

// relay points a cluster at a loopback port that leads to its server.
func (s Shell) relay(ctx context.Context, cluster *api.Cluster, server *url.URL) error {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return fmt.Errorf("reach the API server: %w", err)
	}
	context.AfterFunc(ctx, func() { l.Close() })
	address := net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), "443"))
	go relay.Serve(l, func(net.Conn) (net.Conn, error) { return s.dial(ctx, "tcp", address) })
	cluster.Server, cluster.TLSServerName = "https://"+l.Addr().String()+server.Path, cmp.Or(cluster.TLSServerName, server.Hostname())
	return nil
}

func (s Shell) ownKubeconfig(ctx context.Context) (*api.Config, error) {
	if s.Kube == nil {
		return nil, errNoKubeconfig
	}
	kube := rest.CopyConfig(s.Kube)
	if err := rest.LoadTLSFiles(kube); err != nil {
		return nil, fmt.Errorf("load the machine's identity: %w", err)
	}
	server, _, err := rest.DefaultServerUrlFor(kube)
	if err != nil {
		return nil, fmt.Errorf("find the API server: %w", err)
	}
	if kube.Dial != nil {
		s.Dial = kube.Dial
	}
	namespace, _ := s.Files.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace") // A host has none.
	const name = "default"
	cluster := &api.Cluster{TLSServerName: kube.ServerName, CertificateAuthorityData: kube.CAData}
	return &api.Config{
		CurrentContext: name,
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: name, Namespace: string(namespace)}},
		Clusters:       map[string]*api.Cluster{name: cluster},
		AuthInfos: map[string]*api.AuthInfo{
			name: {Token: kube.BearerToken, ClientCertificateData: kube.CertData, ClientKeyData: kube.KeyData},
		},
	}, s.relay(ctx, cluster, server)
}
