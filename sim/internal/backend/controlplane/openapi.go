package controlplane

import (
	"net/http"
	"sync"

	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/mux"
	"k8s.io/apiserver/pkg/server/routes"
)

// serveOpenAPILater builds the built-in kinds' documents at the first request for them, where upstream does before it listens.
// The aggregator asks for v3 at once, in the background. Few clients ask for v2.
func serveOpenAPILater(s *server.GenericAPIServer, config *server.Config) {
	documents := routes.OpenAPI{Config: config.OpenAPIConfig, V3Config: config.OpenAPIV3Config}
	later := func(install func(*mux.PathRecorderMux)) http.Handler {
		built := sync.OnceValue(func() http.Handler {
			paths := mux.NewPathRecorderMux("openapi")
			install(paths)
			return paths
		})
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { built().ServeHTTP(w, r) })
	}
	v3 := later(func(paths *mux.PathRecorderMux) { documents.InstallV3(s.Handler.GoRestfulContainer, paths) })
	v2 := later(func(paths *mux.PathRecorderMux) { documents.InstallV2(s.Handler.GoRestfulContainer, paths) })
	s.Handler.NonGoRestfulMux.Handle("/openapi/v2", v2)
	s.Handler.NonGoRestfulMux.Handle("/openapi/v3", v3)
	s.Handler.NonGoRestfulMux.HandlePrefix("/openapi/v3/", v3)
}
