// Package kube holds the Kubernetes plumbing that the harness, the simulators and the scenarios share.
package kube

import (
	"net/http"
	"net/url"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/relapse-harness/relapse/internal/protocol/supervisor/api"
)

// Scheme knows Kubernetes' types and the Supervisor's.
var Scheme = sync.OnceValue(func() *runtime.Scheme {
	// Without a logger, controller-runtime prints a stack trace after 30 seconds.
	ctrllog.SetLogger(logr.Discard())
	s := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(s))
	utilruntime.Must(clusterv1.AddToScheme(s))
	api.AddToScheme(s)
	return s
})

// NoProxy keeps a run's traffic away from the caller's HTTP proxy.
func NoProxy(*http.Request) (*url.URL, error) { return nil, nil }

// Config loads a kubeconfig of the run's own, with no rate limit.
func Config(path string) (*rest.Config, error) {
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: path}).Load()
	if err != nil {
		return nil, err
	}
	return ConfigOf(file)
}

// ConfigOf is Config for a kubeconfig that is in memory.
func ConfigOf(file *clientcmdapi.Config) (*rest.Config, error) {
	config, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	config.QPS, config.Proxy, config.WarningHandler = -1, NoProxy, rest.NoWarnings{}
	return config, nil
}

// Client reads and writes with no cache.
func Client(config *rest.Config) (client.WithWatch, error) {
	return client.NewWithWatch(config, client.Options{Scheme: Scheme()})
}

// WriteConfig stores a kubeconfig for the pair at base.crt and base.key.
func WriteConfig(path, server, caFile, base string) error {
	const name = "lab"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server, CertificateAuthority: caFile}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {ClientCertificate: base + ".crt", ClientKey: base + ".key"}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}
