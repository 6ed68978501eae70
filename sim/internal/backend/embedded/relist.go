package embedded

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
)

// relister carries the requests of the nodes' informers. Those outlive a simulated kubelet, so a restart cannot drop their caches.
type relister struct {
	next http.RoundTripper

	mu sync.Mutex
	// watches ends the latest watch of each path.
	watches map[string]context.CancelFunc
	// stale has the paths that have not been listed anew since the last relist.
	stale map[string]bool
}

func newRelister() *relister {
	return &relister{watches: map[string]context.CancelFunc{}, stale: map[string]bool{}}
}

func (r *relister) wrap(next http.RoundTripper) http.RoundTripper {
	r.next = next
	return r
}

// relist ends every watch, and has its informer forget the version that it had reached.
func (r *relister) relist() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for path, end := range r.watches {
		r.stale[path] = true
		end()
	}
}

func (r *relister) RoundTrip(request *http.Request) (*http.Response, error) {
	request, admitted := r.admit(request)
	if admitted {
		return r.next.RoundTrip(request)
	}
	// An informer that is told this asks again with no version.
	const expired = `{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"Expired","code":410}`
	return &http.Response{
		StatusCode: http.StatusGone, Request: request,
		Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(expired)),
	}, nil
}

func (r *relister) admit(request *http.Request) (*http.Request, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	path, query := request.URL.Path, request.URL.Query()
	if r.stale[path] && query.Get("resourceVersion") != "" {
		return request, false
	}
	delete(r.stale, path)
	if query.Get("watch") != "true" {
		return request, true
	}
	// One informer watches each path, so its earlier watch is over.
	if end := r.watches[path]; end != nil {
		end()
	}
	ctx, end := context.WithCancel(request.Context())
	r.watches[path] = end
	return request.WithContext(ctx), true
}

// Relist makes the nodes read the cluster anew, as a kubelet and a proxy do when they start.
func (c *Cluster) Relist() { c.relister.relist() }
