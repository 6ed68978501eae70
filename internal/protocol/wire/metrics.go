package wire

// Jobs are those that every platform with metrics has.
var Jobs = []string{
	"apiserver", "etcd", "kube-controller-manager", "kube-dns", "kube-scheduler", "kube-state-metrics", "kubelet", "vsphere-csi-controller",
}

// ScrapeTarget is where a component's metrics are found.
type ScrapeTarget struct {
	// Job is the label that kube-prometheus gives the component.
	Job string
	// URL lists the job's present instances, in the format of https://prometheus.io/docs/prometheus/latest/http_sd/.
	URL string
	// Declares names metrics that the component has, but serves only once there is something to count.
	Declares []string
}

// Instance is one item in the list of a job's instances.
type Instance struct {
	Targets []string          `json:"targets"`
	Labels  map[string]string `json:"labels"`
}

// The ports at which pods serve their metrics.
const (
	DNSMetricsPort = 9153
	CSIMetricsPort = 2112
)
