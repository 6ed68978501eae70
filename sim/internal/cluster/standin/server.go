package standin

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"

	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/sim/internal/programs/webhook"
)

// Podless is where the stand-ins answer that have no pods. It is an address for documentation, and exists only in memory.
var Podless = netip.MustParseAddrPort("198.51.100.1:443")

// usageAPI is Kubernetes' own API for what pods use. The platform serves that anyway, and goes on doing so behind a site's APIService.
var usageAPI = schema.GroupVersion{Group: "metrics.k8s.io", Version: "v1beta1"}

// linger is how long a server outlives its pod's deletion, so that the API server can learn that the endpoint has gone.
const linger = 300 * time.Millisecond

// Route is where a call of the API server to an address leads.
func (s *Site) Route(address string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.redirected[address] {
		return Podless.String()
	}
	return address
}

func (s *Site) servePodless(ctx context.Context) error {
	reviews, err := webhook.Neutral()
	if err != nil {
		return err
	}
	s.handler = s.answer(reviews)
	l, err := s.sim.Listen()
	if err != nil {
		return err
	}
	go s.serve(ctx, l, func() [][]byte { return nil })
	return nil
}

func (s *Site) serve(ctx context.Context, l net.Listener, mounted func() [][]byte) {
	server := &http.Server{
		Handler: s.handler, TLSConfig: s.serverTLS(mounted), ReadHeaderTimeout: time.Minute,
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug),
	}
	context.AfterFunc(ctx, func() { time.AfterFunc(linger, func() { server.Close() }) })
	_ = server.ServeTLS(l, "", "") // It ends only with its listener.
}

// answer serves reviews on every path, and discovery for the site's APIServices.
func (s *Site) answer(reviews http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		parts := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
		var api string
		if len(parts) >= 3 && parts[0] == "apis" {
			api = parts[1] + "/" + parts[2]
		}
		s.mu.Lock()
		aggregated := s.apis[api]
		s.mu.Unlock()
		byRemediation := r.Header.Get("X-Remote-User") == record.OperatorUser
		switch {
		case aggregated && api == usageAPI.String():
			s.sim.Usage.ServeHTTP(w, r)
		case aggregated && len(parts) == 3:
			responsewriters.WriteRawJSON(http.StatusOK, metav1.APIResourceList{
				TypeMeta:     metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"},
				GroupVersion: api, APIResources: []metav1.APIResource{},
			}, w)
		case aggregated && byRemediation:
			sentence := fmt.Sprintf("the resources of %s are not modelled: its stand-in has none", api)
			s.sim.Limit(record.Refusal(r.Method == http.MethodGet), sentence)
			http.Error(w, sentence, http.StatusNotFound)
		case r.Method == http.MethodPost:
			reviews.ServeHTTP(w, r)
		case parts[0] == "apis" || parts[0] == "openapi":
			http.NotFound(w, r)
		default:
			http.Error(w, "this is a stand-in, which takes only reviews", http.StatusMethodNotAllowed)
		}
	})
}
