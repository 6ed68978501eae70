package node

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const kubeletPort = 10250

// serve answers the API server's requests for logs, exec, attach, port-forward and metrics.
// A second call ends the connections of the first, as a restart of the kubelet does.
func (n *Node) serve(config *tls.Config) error {
	if n.listening != nil {
		n.listening.closeAll()
	}
	n.listening = newSockets()
	l, err := n.listening.listener(n.Network.Listen(n.Place(), kubeletPort))
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", n.containerLogs)
	mux.HandleFunc("/exec/{namespace}/{pod}/{container}", n.exec)
	mux.HandleFunc("/attach/{namespace}/{pod}/{container}", n.attach)
	mux.HandleFunc("/portForward/{namespace}/{pod}", n.portForward)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") })
	for _, path := range []string{"/metrics", "/metrics/cadvisor", "/metrics/probes", "/metrics/resource"} {
		mux.Handle("GET "+path, promhttp.HandlerFor(n.Metrics(), promhttp.HandlerOpts{}))
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		sentence := "the kubelet's " + r.URL.Path + " is not modelled"
		n.NotModelled(sentence)
		http.Error(w, sentence, http.StatusNotImplemented)
	})
	server := &http.Server{
		Handler: n.guard(mux), ReadHeaderTimeout: time.Minute, ErrorLog: slog.NewLogLogger(n.log.Handler(), slog.LevelWarn),
	}
	config.ClientCAs, config.ClientAuth = n.CA.Pool(), tls.RequestClientCert
	go server.Serve(tls.NewListener(l, config)) //nolint:errcheck // It serves until the process ends.
	return nil
}

// guard lets in only the holders of a certificate from the cluster's authority, since every pod can reach this port.
func (n *Node) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !n.kubeletRunning() {
			http.Error(w, fmt.Sprintf("dial tcp %s:%d: connect: connection refused", IP(n.index), kubeletPort), http.StatusBadGateway)
			return
		}
		trusted := x509.VerifyOptions{Roots: n.CA.Pool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
		err := errors.New("no certificate")
		if len(r.TLS.PeerCertificates) > 0 {
			_, err = r.TLS.PeerCertificates[0].Verify(trusted)
		}
		if err != nil {
			n.log.Error("Unable to authenticate the request due to an error", "error", err)
			http.Error(w, "Unauthorized", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// findPod prefers the pod that is in the API to a namesake that is still shutting down.
func (n *Node) findPod(r *http.Request) *pod {
	for _, p := range n.allPods() {
		spec := p.latest.Load()
		if spec.Namespace == r.PathValue("namespace") && spec.Name == r.PathValue("pod") && !p.removed.Load() {
			return p
		}
	}
	return nil
}

// findContainer answers the request itself if it returns nil.
func (n *Node) findContainer(w http.ResponseWriter, r *http.Request) *container {
	if p := n.findPod(r); p != nil {
		for _, c := range p.allContainers() {
			if c.name == r.PathValue("container") {
				return c
			}
		}
	}
	http.Error(w, fmt.Sprintf("container not found (%q)", r.PathValue("container")), http.StatusNotFound)
	return nil
}

// logOf chooses between a container's instances as a kubelet does. In a back-off, the previous instance is the one that just ended.
func (c *container) logOf(previous bool) (*log, error) {
	current, before := c.instances()
	status, pod := c.snapshot(), c.pod.latest.Load().Name
	if previous && (status.State.Waiting == nil || c.running() != nil) {
		current = before
	}
	switch {
	case current != nil:
		return current.log, nil
	case previous:
		return nil, fmt.Errorf("previous terminated container %q in pod %q not found", c.name, pod)
	}
	reason := "ContainerCreating"
	if status.State.Waiting != nil {
		reason = status.State.Waiting.Reason
	}
	if reason == "ImagePullBackOff" {
		reason = "trying and failing to pull image"
	}
	return nil, fmt.Errorf("container %q in pod %q is waiting to start: %s", c.name, pod, reason)
}

func (n *Node) containerLogs(w http.ResponseWriter, r *http.Request) {
	c := n.findContainer(w, r)
	if c == nil {
		return
	}
	source, err := c.logOf(r.FormValue("previous") == "true")
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	// The API server has checked the options, so one that cannot be parsed was not given.
	number := func(name string, otherwise int) int {
		value, err := strconv.Atoi(r.FormValue(name))
		if err != nil {
			return otherwise
		}
		return value
	}
	since, _ := time.Parse(time.RFC3339, r.FormValue("sinceTime"))
	if age := number("sinceSeconds", 0); age > 0 {
		since = time.Now().Add(-time.Duration(age) * time.Second)
	}
	room := number("limitBytes", math.MaxInt)
	source.follow(r.Context(), source.tail(number("tailLines", math.MaxInt)), func(entries []entry) bool {
		for _, e := range entries {
			if e.at.Before(since) {
				continue
			}
			if r.FormValue("timestamps") == "true" && !e.continues {
				e.text = e.at.UTC().Format("2006-01-02T15:04:05.000000000Z ") + e.text
			}
			written, _ := io.WriteString(w, e.text[:min(room, len(e.text))]) // Flush reports a reader that has left.
			room -= written
		}
		return r.FormValue("follow") == "true" && room > 0 && http.NewResponseController(w).Flush() == nil
	})
}
