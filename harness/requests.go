package harness

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/relapse-harness/relapse/internal/client/kube"
)

// This file follows the harness's own requests to the API server. Every step shares one Platform, so only the context of a request
// can tell whose it is.

type (
	faultKey struct{}
	readsKey struct{}
)

// asFault makes a step write as the fault, and so decide the scope. What runs beside it keeps the judge's identity.
func asFault(ctx context.Context) context.Context { return context.WithValue(ctx, faultKey{}, true) }

func isFault(ctx context.Context) bool { return ctx.Value(faultKey{}) != nil }

func (p *Platform) kubeconfigFor(ctx context.Context) *clientcmdapi.Config {
	if !isFault(ctx) {
		return p.kubeconfig
	}
	config := p.kubeconfig.DeepCopy()
	for _, login := range config.AuthInfos {
		login.ClientCertificateData, login.ClientKeyData = p.access.FaultCert, p.access.FaultKey
	}
	return config
}

// followRequests makes the clients of a configuration obey asFault and noting.
func (p *Platform) followRequests(config *rest.Config) error {
	faultConfig, err := kube.ConfigOf(p.kubeconfigFor(asFault(context.Background())))
	if err != nil {
		return fmt.Errorf("load the fault's identity: %w", err)
	}
	fault, err := rest.TransportFor(faultConfig)
	if err != nil {
		return fmt.Errorf("load the fault's identity: %w", err)
	}
	config.Wrap(func(judge http.RoundTripper) http.RoundTripper { return requests{judge, fault} })
	return nil
}

type requests struct{ judge, fault http.RoundTripper }

func (r requests) RoundTrip(request *http.Request) (*http.Response, error) {
	if read, ok := request.Context().Value(readsKey{}).(*reads); ok {
		read.note(request.URL.Path)
	}
	if isFault(request.Context()) && request.Method != http.MethodGet {
		return r.fault.RoundTrip(request)
	}
	return r.judge.RoundTrip(request)
}

// reads has the paths that an invariant has asked the API server for.
type reads struct {
	mu    sync.Mutex
	paths map[string]bool
}

func (r *reads) noting(ctx context.Context) context.Context {
	return context.WithValue(ctx, readsKey{}, r)
}

func (r *reads) note(path string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.paths == nil {
		r.paths = map[string]bool{}
	}
	r.paths[path] = true
}

func (r *reads) any(matches func(path string) bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(slices.Collect(maps.Keys(r.paths)), matches)
}

// include reports whether a write was to an object that was read, by its name or in a list.
func (r *reads) include(w Record) bool {
	return w.System == SystemKubernetes && r.any(func(path string) bool {
		folder, found := strings.CutSuffix(strings.TrimSuffix(path, "/"+w.Name), "/"+w.Resource)
		return found && (!strings.Contains(folder, "/namespaces/") || strings.HasSuffix(folder, "/namespaces/"+w.Namespace))
	})
}

// areBeside reports whether a write was in a namespace that was read from.
func (r *reads) areBeside(w Record) bool {
	return w.System == SystemKubernetes && r.any(func(path string) bool { return strings.Contains(path, "/namespaces/"+w.Namespace+"/") })
}
