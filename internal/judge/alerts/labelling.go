package alerts

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// Labelling is how a site's Prometheus labels what it scrapes.
type Labelling struct {
	// Jobs maps one of the platform's jobs to your name for it, as in etcd: kube-etcd.
	Jobs map[string]string `json:"jobs,omitempty"`
	// Labels are external labels, such as cluster. Every series and every alert has them, as Thanos and Mimir show it.
	Labels map[string]string `json:"labels,omitempty"`
}

// Validate is called by the decoder.
func (l Labelling) Validate() error {
	for _, job := range slices.Sorted(maps.Keys(l.Jobs)) {
		if !slices.Contains(wire.Jobs, job) {
			return text.Unknown("job", job, wire.Jobs)
		}
		if l.Jobs[job] == "" {
			return fmt.Errorf("the job %s needs a name", job)
		}
	}
	named := map[string]string{}
	for _, job := range wire.Jobs {
		if other, taken := named[l.job(job)]; taken {
			return fmt.Errorf("the jobs %s and %s would both be named %q", other, job, text.Clip(l.job(job), 80))
		}
		named[l.job(job)] = job
	}
	for _, name := range slices.Sorted(maps.Keys(l.Labels)) {
		switch {
		case !model.LegacyValidation.IsValidLabelName(name) || strings.HasPrefix(name, model.ReservedLabelPrefix):
			return fmt.Errorf("%q is not a label's name: use letters, digits and underscores", text.Clip(name, 80))
		case name == model.JobLabel || name == model.InstanceLabel:
			return fmt.Errorf("the label %s differs for each target, and cannot be set for all: rename a job under jobs", name)
		case l.Labels[name] == "":
			return fmt.Errorf("the label %s needs a value", name)
		}
	}
	return nil
}

func (l Labelling) job(published string) string {
	if own, renamed := l.Jobs[published]; renamed {
		return own
	}
	return published
}

func (l Labelling) renamed(targets []wire.ScrapeTarget) []wire.ScrapeTarget {
	targets = slices.Clone(targets)
	for i := range targets {
		targets[i].Job = l.job(targets[i].Job)
	}
	return targets
}

// withDefaults gives a series those of the labels that it does not have itself.
func withDefaults(own, defaults labels.Labels) labels.Labels {
	all := labels.NewBuilder(own)
	defaults.Range(func(l labels.Label) {
		if all.Get(l.Name) == "" {
			all.Set(l.Name, l.Value)
		}
	})
	return all.Labels()
}
