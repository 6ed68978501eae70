// Package live serves the page that follows runs as they go.
package live

import (
	"encoding/json"
	"net"
	"net/http"
	"time"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

// Serve shows what runs returns, on loopback and on any free port if port is 0.
func Serve(port string, runs func() report.Report) (url string, stop func(), err error) {
	page, err := report.Report{}.Page(true)
	if err != nil {
		return "", nil, err
	}
	l, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", port))
	if err != nil {
		return "", nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(page) })
	mux.HandleFunc("GET /runs.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(runs())
	})
	server := &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Any other name could be a web site that has pointed itself at loopback. The port may differ, through a tunnel.
		if host, _, _ := net.SplitHostPort(r.Host); host != "127.0.0.1" && host != "localhost" {
			http.Error(w, "this page answers only to 127.0.0.1 and localhost", http.StatusForbidden)
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Content-Security-Policy", "frame-ancestors 'none'")
		mux.ServeHTTP(w, r)
	})}
	go server.Serve(l) //nolint:errcheck // It serves until it is closed.
	return "http://" + l.Addr().String() + "/", func() { server.Close() }, nil
}
