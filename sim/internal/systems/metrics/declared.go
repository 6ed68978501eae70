package metrics

import (
	"regexp"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	_ "k8s.io/apiserver/pkg/admission/metrics" // It registers its metrics as it loads.
	requests "k8s.io/apiserver/pkg/endpoints/metrics"
	flowcontrol "k8s.io/apiserver/pkg/util/flowcontrol/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	// Upstream's main packages link these two, and the embedded control plane runs from this binary.
	_ "k8s.io/component-base/metrics/prometheus/clientgo/leaderelection"
	_ "k8s.io/component-base/metrics/prometheus/restclient"
)

// A labelled metric is not served until it has counted something. These lists keep a rule that waits for an error
// from being taken for one that reads a metric which the platform lacks.
var (
	electionMetrics = []string{"leader_election_master_status"}
	dnsMetrics      = append(histogram("coredns_dns_request_duration_seconds"),
		"coredns_build_info", "coredns_dns_requests_total", "coredns_dns_responses_total")
	csiMetrics = append(histogram("vsphere_csi_volume_ops_histogram"), "vsphere_csi_info")
)

func histogram(name string) []string {
	return []string{name + "_bucket", name + "_sum", name + "_count"}
}

// descriptorName reads a name from Desc.String, since a descriptor has no other way to tell it.
var descriptorName = regexp.MustCompile(`fqName: "(apiserver_\w+)"`)

// apiServerMetrics asks the API server's own packages, which this binary links, what they can serve.
func apiServerMetrics() []string {
	names := []string{"aggregator_unavailable_apiservice_total"}
	requests.Register()
	flowcontrol.Register()
	registry, ok := legacyregistry.Registerer().(prometheus.Collector)
	if !ok {
		return names
	}
	descriptors := make(chan *prometheus.Desc)
	go func() {
		defer close(descriptors)
		registry.Describe(descriptors)
	}()
	for descriptor := range descriptors {
		match := descriptorName.FindStringSubmatch(descriptor.String())
		if match == nil {
			continue
		}
		names = append(names, match[1])
		if strings.HasSuffix(match[1], "_seconds") {
			names = append(names, histogram(match[1])...)
		}
	}
	return names
}
