package metrics

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// cluster finds and reaches the instances in a cluster.
type cluster struct {
	Config
	api *http.Client
	// pods reaches the simulated network.
	pods           *http.Client
	allPods, nodes cache.Store
}

func kubernetesJobs(ctx context.Context, config Config) ([]job, error) {
	config.Kube = rest.CopyConfig(config.Kube)
	config.Kube.DisableCompression = true
	api, err := rest.HTTPClientFor(config.Kube)
	if err != nil {
		return nil, err
	}
	// A pod's answer comes through the API server's proxy, and must not send this process elsewhere.
	api.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	client, err := kubernetes.NewForConfigAndClient(config.Kube, api)
	if err != nil {
		return nil, err
	}
	factory := informers.NewSharedInformerFactory(client, 0)
	c := cluster{
		Config: config, api: api,
		allPods: factory.Core().V1().Pods().Informer().GetStore(), nodes: factory.Core().V1().Nodes().Informer().GetStore(),
	}
	if config.Simulated != nil {
		c.pods = through(config.Simulated.Dialer(""))
	}
	factory.Start(ctx.Done())
	state, err := stateJob(ctx, client)
	if err != nil {
		return nil, fmt.Errorf("start kube-state-metrics: %w", err)
	}
	return []job{
		state,
		{"apiserver", apiServerMetrics(), fixed(instance{name: "kubernetes:443", scrape: get(api, config.Kube.Host+"/metrics")})},
		{"kube-controller-manager", electionMetrics, c.component("kube-controller-manager", 10257)},
		{"kube-scheduler", electionMetrics, c.component("kube-scheduler", 10259)},
		{"kubelet", nil, c.kubelets},
		{"kube-dns", dnsMetrics, c.podsWith("k8s-app", "kube-dns", wire.DNSMetricsPort)},
		{"vsphere-csi-controller", csiMetrics, c.podsWith("app", "vsphere-csi-controller", wire.CSIMetricsPort)},
	}, nil
}

// through makes a client that opens a new connection with dial for each scrape.
func through(dial func(ctx context.Context, network, address string) (net.Conn, error)) *http.Client {
	return &http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true, DisableCompression: true}}
}

// component is a static pod of the control plane.
func (c cluster) component(name string, port int) func() []instance {
	if c.Simulated != nil {
		return fixed(instance{name: c.Simulated.NodeNames()[0], scrape: get(c.api, c.Simulated.MetricsURL(name))})
	}
	return func() (found []instance) {
		for _, pod := range c.selectPods("component", name) {
			found = append(found, instance{name: pod.Spec.NodeName, scrape: get(c.api, c.proxy("https", pod, port))})
		}
		return found
	}
}

func (c cluster) kubelets() (found []instance) {
	if c.Simulated != nil {
		for i, node := range c.Simulated.NodeNames() {
			scrape := func(_ context.Context, w io.Writer) error { return c.Simulated.WriteKubeletMetrics(i, w) }
			found = append(found, instance{name: node, scrape: scrape})
		}
	} else {
		for _, node := range c.nodes.ListKeys() {
			found = append(found, instance{name: node, scrape: get(c.api, c.Kube.Host+"/api/v1/nodes/"+node+"/proxy/metrics")})
		}
	}
	for i := range found {
		found[i].labels = map[string]string{"node": found[i].name, "metrics_path": "/metrics"}
	}
	return found
}

// podsWith lists pods as a ServiceMonitor finds them: from when they have an address, ready or not.
func (c cluster) podsWith(label, value string, port int) func() []instance {
	return func() (found []instance) {
		for _, pod := range c.selectPods(label, value) {
			address := net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(port))
			scrape := get(c.pods, "http://"+address+"/metrics")
			if c.Simulated == nil {
				scrape = get(c.api, c.proxy("http", pod, port))
			}
			found = append(found, instance{address, map[string]string{"namespace": pod.Namespace, "pod": pod.Name}, scrape})
		}
		return found
	}
}

func (c cluster) selectPods(label, value string) (pods []*corev1.Pod) {
	for _, item := range c.allPods.List() {
		pod := item.(*corev1.Pod)
		ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed || pod.DeletionTimestamp != nil
		if pod.Labels[label] == value && pod.Status.PodIP != "" && !ended {
			pods = append(pods, pod)
		}
	}
	return pods
}

func (c cluster) proxy(scheme string, pod *corev1.Pod, port int) string {
	return fmt.Sprintf("%s/api/v1/namespaces/%s/pods/%s:%s:%d/proxy/metrics", c.Kube.Host, pod.Namespace, scheme, pod.Name, port)
}
