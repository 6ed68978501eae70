package fakes

import (
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// NSX serves some JSON by its path below /api/v1, and keeps what is PUT there. It answers 404 for any other path.
func NSX(t *testing.T, s *access.Systems, objects map[string]string) {
	t.Helper()
	objects = maps.Clone(objects)
	var mu sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		path := strings.TrimPrefix(r.URL.Path, "/api/v1/")
		if objects[path] == "" {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		if r.Method == http.MethodPut {
			sent, _ := io.ReadAll(r.Body)
			objects[path] = string(sent)
		}
		_, _ = io.WriteString(w, objects[path])
	}))
	t.Cleanup(server.Close)
	s.NSX = &format.Endpoint{URL: server.URL}
}
