// Package live serves the page that follows runs as they go.
package live

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

const (
	// pollGap is the longest time between two polls of a page that is open. A tab in the background polls once a second.
	pollGap = 2 * time.Second
	// fewRuns is how many runs are always sent in full.
	fewRuns = 4
	// briefOutput is how many bytes of each other run's output are sent.
	briefOutput = 1000
)

// Server serves one batch's page, on loopback.
type Server struct {
	URL string

	http *http.Server
	page []byte
	data func() report.PageData

	mu       sync.Mutex
	lastPoll time.Time
	// sentDone closes once a page has been told that the batch is over.
	sentDone chan struct{}
	markSent func()
}

// Serve shows what data returns. Port 0 is any free port.
func Serve(port uint16, data func() report.PageData) (*Server, error) {
	page, err := report.Report{}.Page(true)
	if err != nil {
		return nil, fmt.Errorf("render the page: %w", err)
	}
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return nil, err
	}
	s := &Server{URL: "http://" + listener.Addr().String() + "/", page: page, data: data, sentDone: make(chan struct{})}
	s.markSent = sync.OnceFunc(func() { close(s.sentDone) })
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", s.servePage)
	mux.HandleFunc("GET /runs.json", s.serveRuns)
	s.http = &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: loopbackOnly(mux)}
	go s.http.Serve(listener) //nolint:errcheck // It serves until it is closed.
	return s, nil
}

// Close first lets a page that is open fetch the last verdict, which would otherwise be lost between two polls.
func (s *Server) Close() {
	s.mu.Lock()
	nextPoll := s.lastPoll.Add(pollGap)
	s.mu.Unlock()
	select {
	case <-s.sentDone:
	case <-time.After(time.Until(nextPoll)):
	}
	_ = s.http.Close()
}

func (s *Server) servePage(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = w.Write(s.page)
}

func (s *Server) serveRuns(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.lastPoll = time.Now()
	s.mu.Unlock()
	data := s.data()
	full, err := strconv.Atoi(r.URL.Query().Get("full"))
	if err == nil && len(data.Runs) > fewRuns {
		data.Runs = briefExcept(data.Runs, full-1)
	}
	body, err := json.Marshal(data)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	// With its length known, the answer is whole once it is flushed, even if the server then closes.
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body)
	_ = http.NewResponseController(w).Flush()
	if data.Done {
		s.markSent()
	}
}

// briefExcept drops the bulky fields, which the overview does not show, from all the runs but one.
func briefExcept(runs []report.Run, full int) []report.Run {
	brief := make([]report.Run, len(runs))
	for i, run := range runs {
		if i != full {
			run.Timeline, run.Actions, run.Checks, run.Timers, run.Phases = nil, nil, nil, nil, nil
			// The overview shows and filters by the end of the output.
			run.Output = strings.ToValidUTF8(run.Output[max(len(run.Output)-briefOutput, 0):], "")
		}
		brief[i] = run
	}
	return brief
}

// loopbackOnly refuses any other name, which could be a web site that has pointed itself at loopback.
// The port may differ, through a tunnel.
func loopbackOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host, _, _ := net.SplitHostPort(r.Host)
		if host != "127.0.0.1" && host != "localhost" {
			http.Error(w, "this page answers only to 127.0.0.1 and localhost", http.StatusForbidden)
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Content-Security-Policy", "frame-ancestors 'none'")
		next.ServeHTTP(w, r)
	})
}
