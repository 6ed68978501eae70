package node

import (
	"fmt"
	"maps"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// usage is what a container is declared to use. Nothing is measured.
type usage struct{ cpu, memory resource.Quantity }

func declaredUse(s shell.Shell, img image) (usage, error) {
	use := usage{cpu: resource.MustParse("1m"), memory: *resource.NewQuantity(img.memory, resource.BinarySI)}
	for name, into := range map[string]*resource.Quantity{fixture.CPUVariable: &use.cpu, fixture.MemoryVariable: &use.memory} {
		value := s.Getenv(name)
		if value == "" {
			continue
		}
		parsed, err := resource.ParseQuantity(value)
		if err != nil || parsed.Sign() < 0 {
			return use, fmt.Errorf("%s is %q, which is not a quantity such as 200Mi or 500m", name, value)
		}
		*into = parsed
	}
	return use, nil
}

func (inst *instance) overLimit() bool {
	limit := inst.spec.Resources.Limits[corev1.ResourceMemory]
	return !limit.IsZero() && inst.memory().Value() > limit.Value()
}

func (inst *instance) memory() *resource.Quantity {
	return resource.NewQuantity(inst.use.memory.Value()+inst.held.Load(), resource.BinarySI)
}

// holdMemory blocks a program that goes over its limit, which must do nothing more before it is killed.
func (inst *instance) holdMemory(bytes int64) {
	inst.held.Store(bytes)
	if inst.overLimit() {
		inst.kill(oomKilled)
		<-inst.alive.Done()
	}
}

const usageWindow = 15 * time.Second

// PodUsage is what metrics-server would say of the pods that have a running container.
func (n *Node) PodUsage() (all []metricsv1beta1.PodMetrics) {
	for _, p := range n.allPods() {
		spec := p.latest.Load()
		row := metricsv1beta1.PodMetrics{
			ObjectMeta: metav1.ObjectMeta{Namespace: spec.Namespace, Name: spec.Name, Labels: spec.Labels},
			Timestamp:  now(), Window: metav1.Duration{Duration: usageWindow},
		}
		for _, c := range p.allContainers() {
			if inst := c.running(); inst != nil {
				use := corev1.ResourceList{corev1.ResourceCPU: inst.use.cpu, corev1.ResourceMemory: *inst.memory()}
				row.Containers = append(row.Containers, metricsv1beta1.ContainerMetrics{Name: c.name, Usage: use})
			}
		}
		if len(row.Containers) > 0 && !p.removed.Load() {
			all = append(all, row)
		}
	}
	return all
}

// Usage is the sum of the containers' use.
func (n *Node) Usage() metricsv1beta1.NodeMetrics {
	cpu, memory := resource.MustParse("0"), *resource.NewQuantity(0, resource.BinarySI)
	for _, c := range n.containers() {
		if inst := c.running(); inst != nil {
			cpu.Add(inst.use.cpu)
			memory.Add(*inst.memory())
		}
	}
	row := metricsv1beta1.NodeMetrics{
		ObjectMeta: metav1.ObjectMeta{Name: n.name}, Timestamp: now(), Window: metav1.Duration{Duration: usageWindow},
		Usage: corev1.ResourceList{corev1.ResourceCPU: cpu, corev1.ResourceMemory: memory},
	}
	if node, err := n.nodes.Get(n.name); err == nil {
		row.Labels = node.Labels
	}
	return row
}

// Metrics are a few of the kubelet's and cAdvisor's metrics: https://kubernetes.io/docs/reference/instrumentation/metrics/
func (n *Node) Metrics() prometheus.Gatherer {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{n})
	return registry
}

type collector struct{ *Node }

// Describe declares nothing, since the containers come and go.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	emit := func(name, help string, kind prometheus.ValueType, value float64, labels prometheus.Labels) {
		metrics <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), kind, value)
	}
	pods, containers := map[*pod]bool{}, 0
	for _, each := range c.containers() {
		if each.pod.removed.Load() {
			continue
		}
		spec := each.pod.latest.Load()
		labels := prometheus.Labels{"namespace": spec.Namespace, "pod": spec.Name, "container": each.name}
		for kind := range each.probes {
			counts := &each.probes[kind]
			for result, count := range map[string]int64{"successful": counts.successful.Load(), "failed": counts.failed.Load()} {
				probe := prometheus.Labels{"probe_type": probeKind(kind).String(), "result": result}
				maps.Copy(probe, labels)
				if count > 0 {
					emit("prober_probe_total", "Probes, by their result.", prometheus.CounterValue, float64(count), probe)
				}
			}
		}
		inst := each.running()
		if inst == nil {
			continue
		}
		pods[each.pod] = true
		containers++
		labels["image"] = inst.spec.Image
		busy := inst.use.cpu.AsApproximateFloat64() * time.Since(inst.began).Seconds()
		emit("container_cpu_usage_seconds_total", "Declared use of CPU.", prometheus.CounterValue, busy, labels)
		emit("container_memory_working_set_bytes", "Declared use of memory.", prometheus.GaugeValue,
			inst.memory().AsApproximateFloat64(), labels)
	}
	emit("kubelet_node_name", "The node's name.", prometheus.GaugeValue, 1, prometheus.Labels{"node": c.name})
	emit("kubelet_running_pods", "Pods with a running container.", prometheus.GaugeValue, float64(len(pods)), nil)
	running := prometheus.Labels{"container_state": "running"}
	emit("kubelet_running_containers", "Containers.", prometheus.GaugeValue, float64(containers), running)
}
