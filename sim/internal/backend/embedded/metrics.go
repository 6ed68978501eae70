package embedded

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// serve runs a server for the life of the process.
func (c *Cluster) serve(what string, l net.Listener, handler http.Handler) {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { c.Crash(fmt.Errorf("serve %s: %w", what, server.Serve(l))) }()
}

// Targets are where the controllers and the kubelets can be scraped. A component that is down answers 502.
func (c *Cluster) Targets() []wire.ScrapeTarget { return c.targets }

func (c *Cluster) serveTargets() error {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	add := func(job, instance string, handler http.Handler) {
		path := "/" + job + "/" + instance
		mux.Handle("GET "+path, handler)
		c.targets = append(c.targets, wire.ScrapeTarget{Job: job, Instance: instance, URL: "http://" + l.Addr().String() + path})
	}
	for _, component := range []string{self.ControllerManager, self.Scheduler} {
		proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: component})
		proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, err.Error(), http.StatusBadGateway)
		}
		proxy.Transport = &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", self.MetricsSocket(component))
		}}
		add(component, c.nodes[0].Name(), proxy)
	}
	for _, n := range c.nodes {
		metrics := n.Metrics()
		add("kubelet", n.Name(), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !n.Connected() {
				http.Error(w, "the kubelet does not answer", http.StatusBadGateway)
				return
			}
			metrics.ServeHTTP(w, r)
		}))
	}
	c.serve("the metrics", l, mux)
	return nil
}

// serveUsage answers for metrics.k8s.io, behind the API server's authentication and authorization.
func (c *Cluster) serveUsage() error {
	l, err := net.Listen("unix", self.UsageSocket)
	if err != nil {
		return err
	}
	base := "GET /apis/" + metricsv1beta1.SchemeGroupVersion.String()
	mux := http.NewServeMux()
	mux.HandleFunc(base, func(w http.ResponseWriter, _ *http.Request) {
		verbs := []string{"get", "list"}
		reply(w, http.StatusOK, metav1.APIResourceList{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: metricsv1beta1.SchemeGroupVersion.String(),
			APIResources: []metav1.APIResource{
				{Name: "nodes", Kind: "NodeMetrics", Verbs: verbs}, {Name: "pods", Kind: "PodMetrics", Namespaced: true, Verbs: verbs},
			},
		})
	})
	for _, path := range []string{"/nodes", "/nodes/{name}"} {
		mux.HandleFunc(base+path, c.nodeUsage)
	}
	for _, path := range []string{"/pods", "/namespaces/{namespace}/pods", "/namespaces/{namespace}/pods/{name}"} {
		mux.HandleFunc(base+path, c.podUsage)
	}
	c.serve("the pods' use", l, mux)
	return nil
}

func metricsType(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: metricsv1beta1.SchemeGroupVersion.String(), Kind: kind}
}

func (c *Cluster) nodeUsage(w http.ResponseWriter, r *http.Request) {
	rows := []*metricsv1beta1.NodeMetrics{}
	for _, n := range c.nodes {
		if n.Connected() {
			row := n.Usage()
			row.TypeMeta = metricsType("NodeMetrics")
			rows = append(rows, &row)
		}
	}
	replyWith(w, r, "NodeMetrics", rows)
}

func (c *Cluster) podUsage(w http.ResponseWriter, r *http.Request) {
	rows := []*metricsv1beta1.PodMetrics{}
	for _, n := range c.nodes {
		if n.Connected() {
			for _, row := range n.PodUsage() {
				row.TypeMeta = metricsType("PodMetrics")
				rows = append(rows, &row)
			}
		}
	}
	replyWith(w, r, "PodMetrics", rows)
}

// replyWith answers a get or a list with the rows that it asks for.
func replyWith[T metav1.Object](w http.ResponseWriter, r *http.Request, kind string, rows []T) {
	selector, err := labels.Parse(r.FormValue("labelSelector"))
	if err != nil {
		refuse(w, apierrors.NewBadRequest(err.Error()))
		return
	}
	namespace, name := r.PathValue("namespace"), r.PathValue("name")
	rows = slices.DeleteFunc(rows, func(row T) bool {
		elsewhere := namespace != "" && row.GetNamespace() != namespace
		another := name != "" && row.GetName() != name
		return elsewhere || another || !selector.Matches(labels.Set(row.GetLabels()))
	})
	slices.SortFunc(rows, func(a, b T) int {
		return cmp.Or(strings.Compare(a.GetNamespace(), b.GetNamespace()), strings.Compare(a.GetName(), b.GetName()))
	})
	switch {
	case name == "":
		reply(w, http.StatusOK, struct {
			metav1.TypeMeta
			metav1.ListMeta `json:"metadata"`
			Items           []T `json:"items"`
		}{TypeMeta: metricsType(kind + "List"), Items: rows})
	case len(rows) == 0:
		refuse(w, apierrors.NewNotFound(metricsv1beta1.Resource(strings.ToLower(kind)), name))
	default:
		reply(w, http.StatusOK, rows[0])
	}
}

func refuse(w http.ResponseWriter, err *apierrors.StatusError) {
	status := err.Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	reply(w, int(status.Code), status)
}

func reply[T any](w http.ResponseWriter, code int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // The caller may have left.
}
