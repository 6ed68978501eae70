package wire

// ScrapeTarget is one component's metrics endpoint.
type ScrapeTarget struct {
	// Job and Instance are the labels that kube-prometheus gives the component.
	Job, Instance string
	URL           string
}
