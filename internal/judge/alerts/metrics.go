package alerts

import (
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// metrics is what a platform has for rules to read.
type metrics struct {
	rules Rules
	store *store
	jobs  []wire.ScrapeTarget
}

// running leaves out the jobs that have had no instance, such as DNS in a scenario that deploys none.
func (m metrics) running() metrics {
	scraped := m.store.labelValues(model.JobLabel, named("up"))
	m.jobs = slices.DeleteFunc(slices.Clone(m.jobs), func(job wire.ScrapeTarget) bool { return !slices.Contains(scraped, job.Job) })
	return m
}

// names lists the metrics that have been scraped, or would be if there were something to count.
func (m metrics) names() []string {
	names := m.store.names()
	for _, job := range m.jobs {
		names = append(names, job.Declares...)
	}
	return names
}

// installationLabels have values that depend on how Prometheus is set up, and not on what happens in the cluster.
// Prometheus 3 stores le="1" as le="1.0", and kube-prometheus scrapes a kubelet at several paths.
var installationLabels = []string{model.JobLabel, model.InstanceLabel, model.BucketLabel, model.QuantileLabel, "metrics_path"}

// isInstallationLabel also covers the Service that a target is found by. Only kube-state-metrics means the cluster's own by those labels.
func isInstallationLabel(metric, label string) bool {
	ofTarget := (label == "service" || label == "endpoint") && !strings.HasPrefix(metric, "kube_")
	return ofTarget || slices.Contains(installationLabels, label)
}

// lacks names the metric, job or label that a selector asks for in vain. It is empty if the platform has them all.
func (m metrics) lacks(selector *parser.VectorSelector) string {
	name := metricName(selector.LabelMatchers)
	if name == "ALERTS" {
		return ""
	}
	scraped, recorded := m.store.has(name), len(m.rules.recording(name)) > 0
	declared := slices.ContainsFunc(m.jobs, func(job wire.ScrapeTarget) bool { return slices.Contains(job.Declares, name) })
	if name != "" && !scraped && !recorded && !declared {
		return name
	}
	for _, matcher := range selector.LabelMatchers {
		found := true
		switch {
		case matcher.Name == model.MetricNameLabel:
			found = name != "" || slices.ContainsFunc(m.names(), matcher.Matches)
		case matcher.Matches(""):
		case matcher.Name == model.JobLabel && (name == "" || name == "up" || declared):
			found = slices.ContainsFunc(m.jobs, func(job wire.ScrapeTarget) bool { return matcher.Matches(job.Job) })
		case scraped && isInstallationLabel(name, matcher.Name):
			found = slices.ContainsFunc(m.store.labelValues(matcher.Name, named(name)), matcher.Matches)
		case scraped:
			found = len(m.store.labelValues(matcher.Name, named(name))) > 0
		}
		if !found {
			return fmt.Sprintf("%s{%s}", name, matcher)
		}
	}
	return ""
}

// missing lists what the platform does not have of these inputs.
func (m metrics) missing(inputs []input) (missing []string) {
	for _, in := range inputs {
		lacking := m.lacks(in.selector)
		if lacking != "" && !slices.Contains(missing, lacking) {
			missing = append(missing, lacking)
		}
	}
	return missing
}

func named(metric string) *labels.Matcher {
	return labels.MustNewMatcher(labels.MatchEqual, model.MetricNameLabel, metric)
}
