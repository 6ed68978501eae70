// Package metrics offers each component's metrics at one loopback port, under the job labels of kube-prometheus.
package metrics

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"k8s.io/client-go/rest"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// Config says how the components are reached.
type Config struct {
	Kube *rest.Config
	Etcd format.Etcd
	// EtcdInstances has the label of each member.
	EtcdInstances []string
	// Simulated is nil if the nodes are real. Pods and nodes are then scraped through the API server's proxy.
	Simulated Simulated
}

// Simulated is a cluster whose nodes and network are in this process.
type Simulated interface {
	// NodeNames has every node, by its index.
	NodeNames() []string
	// WriteKubeletMetrics takes the index of a node, of which the control plane is the first.
	WriteKubeletMetrics(index int, w io.Writer) error
	// MetricsURL is that of controller-manager or the scheduler.
	MetricsURL(component string) string
	Dialer(node string) func(ctx context.Context, network, address string) (net.Conn, error)
}

// job is one kind of component.
type job struct {
	name      string
	declares  []string
	instances func() []instance
}

type instance struct {
	name   string
	labels map[string]string
	// scrape writes the metrics in Prometheus's text format.
	scrape func(context.Context, io.Writer) error
}

// service is how the Prometheus Operator finds a job's instances.
type service struct{ namespace, name, port string }

// monitored leaves out kube-state-metrics, for which kube-prometheus drops these labels.
var monitored = map[string]*service{
	"apiserver":               {"default", "kubernetes", "https"},
	"etcd":                    {"kube-system", "etcd", "metrics"},
	"kube-controller-manager": {"kube-system", "kube-controller-manager", "https-metrics"},
	"kube-scheduler":          {"kube-system", "kube-scheduler", "https-metrics"},
	"kubelet":                 {"kube-system", "kubelet", "https-metrics"},
	"kube-dns":                {"kube-system", "kube-dns", "metrics"},
	"vsphere-csi-controller":  {"vmware-system-csi", "vsphere-csi-controller", "ctlr"},
}

func (s *service) labels() map[string]string {
	if s == nil {
		return nil
	}
	return map[string]string{"namespace": s.namespace, "service": s.name, "endpoint": s.port}
}

func fixed(instances ...instance) func() []instance { return func() []instance { return instances } }

// Start serves until ctx ends, and returns where each job's instances are listed.
func Start(ctx context.Context, config Config) ([]wire.ScrapeTarget, error) {
	jobs, err := kubernetesJobs(ctx, config)
	if err != nil {
		return nil, err
	}
	members, err := etcdJob(config.Etcd, config.EtcdInstances)
	if err != nil {
		return nil, err
	}
	return serve(ctx, append(jobs, members))
}

func serve(ctx context.Context, jobs []job) ([]wire.ScrapeTarget, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("listen for scrapes: %w", err)
	}
	address := listener.Addr().String()
	// The random path keeps the machine's other users out, with nothing for a scraper to configure.
	root := "/" + rand.Text() + "/"
	mux := http.NewServeMux()
	var targets []wire.ScrapeTarget
	for _, j := range jobs {
		path := root + j.name
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) { j.list(w, address, path) })
		mux.HandleFunc("GET "+path+"/{instance}", j.scrape)
		targets = append(targets, wire.ScrapeTarget{Job: j.name, URL: "http://" + address + path, Declares: j.declares})
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
	context.AfterFunc(ctx, func() { server.Close() })
	go server.Serve(listener) //nolint:errcheck // It serves until it is closed.
	return targets, nil
}

func (j job) list(w http.ResponseWriter, address, path string) {
	list := []wire.Instance{}
	for _, one := range j.instances() {
		labels := map[string]string{model.InstanceLabel: one.name, model.MetricsPathLabel: path + "/" + url.PathEscape(one.name)}
		maps.Copy(labels, monitored[j.name].labels())
		maps.Copy(labels, one.labels)
		list = append(list, wire.Instance{Targets: []string{address}, Labels: labels})
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(list) // It fails only if the scraper has gone.
}

// scrape answers 502 for a component that cannot be reached, which makes its up 0.
func (j job) scrape(w http.ResponseWriter, r *http.Request) {
	for _, one := range j.instances() {
		if one.name != r.PathValue("instance") {
			continue
		}
		var body bytes.Buffer
		if err := one.scrape(r.Context(), &body); err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
		_, _ = body.WriteTo(w)
		return
	}
	http.NotFound(w, r)
}

// get scrapes a URL.
func get(client *http.Client, address string) func(context.Context, io.Writer) error {
	return func(ctx context.Context, w io.Writer) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return err
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("the component answered %s", response.Status)
		}
		_, err = io.Copy(w, response.Body)
		return err
	}
}
