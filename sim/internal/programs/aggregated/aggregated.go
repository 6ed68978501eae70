// Package aggregated is a program to stand behind an APIService. It answers discovery, and has no objects.
package aggregated

import (
	"context"
	"encoding/json"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

// Image serves whichever group and version it is asked about.
var Image = program.Image{Name: "extension-apiserver", Tags: []string{"v1"}, Main: func(ctx context.Context, p *program.Process) error {
	config, err := p.TLS(p.TLSDir()+"/tls.crt", p.TLSDir()+"/tls.key")
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /health/ready", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /apis/{group}/{version}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(metav1.APIResourceList{
			TypeMeta:     metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"},
			GroupVersion: r.PathValue("group") + "/" + r.PathValue("version"),
			APIResources: []metav1.APIResource{{Name: "pods", Namespaced: true, Kind: "PodMetrics", Verbs: []string{"get"}}},
		})
	})
	return p.Serve(ctx, 8080, &http.Server{Handler: mux, TLSConfig: config}, 0)
}}
