package node

import (
	"crypto/tls"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
)

const kubeletPort = 10250

// serveLogs answers the API server's requests for container logs.
func (n *Node) serveLogs() error {
	l, err := n.Network.Listen(network.Place{IP: IP(n.index)}, kubeletPort)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", n.containerLogs)
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "a simulated node serves only logs; exec, attach and port-forward need --backend kind", http.StatusNotImplemented)
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute, ErrorLog: slog.NewLogLogger(n.log.Handler(), slog.LevelWarn)}
	go server.Serve(tls.NewListener(l, n.CA.Server(IP(n.index).String()))) //nolint:errcheck // It serves until the process ends.
	return nil
}

func (n *Node) containerLogs(w http.ResponseWriter, r *http.Request) {
	find := func() *container {
		return n.container(r.PathValue("namespace"), r.PathValue("pod"), r.PathValue("container"))
	}
	c := find()
	if c == nil {
		http.Error(w, "container not found", http.StatusNotFound)
		return
	}
	log, offset := c.log.Since(0)
	if count, err := strconv.Atoi(r.FormValue("tailLines")); err == nil {
		lines := slices.Collect(strings.Lines(log))
		log = strings.Join(lines[len(lines)-max(0, min(count, len(lines))):], "")
	}
	for {
		_, _ = io.WriteString(w, log)
		if r.FormValue("follow") != "true" || c.snapshot().State.Terminated != nil && log == "" || find() != c {
			return
		}
		if http.NewResponseController(w).Flush() != nil || !poll.Pause(r.Context(), 100*time.Millisecond) {
			return
		}
		log, offset = c.log.Since(offset)
	}
}

func (n *Node) container(namespace, podName, name string) *container {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, p := range n.pods {
		for _, c := range p.containers {
			if spec := p.latest.Load(); spec.Namespace == namespace && spec.Name == podName && c.spec.Name == name {
				return c
			}
		}
	}
	return nil
}
