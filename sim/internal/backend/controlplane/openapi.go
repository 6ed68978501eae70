package controlplane

import (
	"net/http"
	"strings"
	"sync"

	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/mux"
	"k8s.io/apiserver/pkg/server/routes"
	"k8s.io/kube-openapi/pkg/handler3"
)

// serveOpenAPILater builds the built-in kinds' documents at the first request for them, where upstream does before it listens.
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
	s.Handler.NonGoRestfulMux.Handle("/openapi/v3", openAPIIndex(s))
	s.Handler.NonGoRestfulMux.HandlePrefix("/openapi/v3/", v3)
}

// openAPIIndex lists the v3 documents without the hash that upstream adds to each address.
// The aggregator asks for the list during boot, and the hashes would need every document to be built.
func openAPIIndex(s *server.GenericAPIServer) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		index := handler3.OpenAPIV3Discovery{Paths: map[string]handler3.OpenAPIV3DiscoveryGroupVersion{}}
		for _, service := range s.Handler.GoRestfulContainer.RegisteredWebServices() {
			group := strings.TrimPrefix(service.RootPath(), "/")
			index.Paths[group] = handler3.OpenAPIV3DiscoveryGroupVersion{ServerRelativeURL: "/openapi/v3/" + group}
		}
		responsewriters.WriteRawJSON(http.StatusOK, index, w)
	})
}
