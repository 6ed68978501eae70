package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/relapse-harness/relapse/internal/protocol/self"
)

// serve runs a server for the life of the process.
func (c *Cluster) serve(what string, l net.Listener, handler http.Handler) {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { c.Crash(fmt.Errorf("serve %s: %w", what, server.Serve(l))) }()
}

// WriteKubeletMetrics fails for a kubelet that is stopped or cut off.
func (c *Cluster) WriteKubeletMetrics(index int, w io.Writer) error {
	if !c.nodes[index].Connected() {
		return errors.New("the kubelet does not answer")
	}
	families, err := c.nodes[index].Metrics().Gather()
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(w, family); err != nil {
			return err
		}
	}
	return err
}

// serveUsage answers for metrics.k8s.io, behind the API server's authentication and authorization, and for componentstatuses.
func (c *Cluster) serveUsage() error {
	if c.Upstream != "" {
		c.notModelled("metrics.k8s.io needs the linked API server, so kubectl top and autoscalers get no metrics")
		c.notModelled("only the linked API server says when an answer lacks what a real cluster has, such as kube-proxy's pods")
		return nil
	}
	l, err := net.Listen("unix", self.UsageSocket)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("/", c.usage())
	mux.HandleFunc("GET /components/{name}", func(w http.ResponseWriter, r *http.Request) {
		if log := c.logs[r.PathValue("name")]; log == nil || len(log.running()) == 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	c.serve("the pods' use", l, mux)
	return nil
}

func (c *Cluster) usage() http.Handler {
	base := "GET /apis/" + metricsv1beta1.SchemeGroupVersion.String()
	mux := http.NewServeMux()
	mux.HandleFunc(base, func(w http.ResponseWriter, _ *http.Request) {
		verbs := []string{"get", "list"}
		responsewriters.WriteRawJSON(http.StatusOK, metav1.APIResourceList{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: metricsv1beta1.SchemeGroupVersion.String(),
			APIResources: []metav1.APIResource{
				{Name: "nodes", Kind: "NodeMetrics", Verbs: verbs}, {Name: "pods", Kind: "PodMetrics", Namespaced: true, Verbs: verbs},
			},
		}, w)
	})
	for _, path := range []string{"/nodes", "/nodes/{name}"} {
		mux.HandleFunc(base+path, c.nodeUsage)
	}
	for _, path := range []string{"/pods", "/namespaces/{namespace}/pods", "/namespaces/{namespace}/pods/{name}"} {
		mux.HandleFunc(base+path, c.podUsage)
	}
	return mux
}

func metricsType(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: metricsv1beta1.SchemeGroupVersion.String(), Kind: kind}
}

func (c *Cluster) nodeUsage(w http.ResponseWriter, r *http.Request) {
	rows := []*metricsv1beta1.NodeMetrics{}
	for _, n := range c.nodes {
		if n.Serves() {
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
		if n.Serves() {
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
		responsewriters.WriteRawJSON(http.StatusOK, struct {
			metav1.TypeMeta
			metav1.ListMeta `json:"metadata"`
			Items           []T `json:"items"`
		}{TypeMeta: metricsType(kind + "List"), Items: rows}, w)
	case len(rows) == 0:
		refuse(w, apierrors.NewNotFound(metricsv1beta1.Resource(strings.ToLower(kind)), name))
	default:
		responsewriters.WriteRawJSON(http.StatusOK, rows[0], w)
	}
}

func refuse(w http.ResponseWriter, err *apierrors.StatusError) {
	status := err.Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	responsewriters.WriteRawJSON(int(status.Code), status, w)
}
