package alerts

import (
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// inspect visits every node of a rule's expression, and of the recording rules that it reads.
// The path holds the nodes above each, across rules too.
func (rules Rules) inspect(rule Rule, visit func(node parser.Node, path []parser.Node)) {
	entered := map[string]bool{rule.Record: true, "": true}
	var walk func(expr parser.Expr, above []parser.Node)
	walk = func(expr parser.Expr, above []parser.Node) {
		parser.Inspect(expr, func(node parser.Node, path []parser.Node) error {
			if node == nil {
				return nil
			}
			path = slices.Concat(above, path)
			visit(node, path)
			selector, ok := node.(*parser.VectorSelector)
			if !ok || entered[metricName(selector.LabelMatchers)] {
				return nil
			}
			name := metricName(selector.LabelMatchers)
			entered[name] = true
			for _, recording := range rules.recording(name) {
				walk(recording.expr, append(path, node))
			}
			return nil
		})
	}
	walk(rule.expr, nil)
}

// recording lists the rules that record a metric.
func (rules Rules) recording(name string) (found Rules) {
	for _, rule := range rules {
		if name != "" && rule.Record == name {
			found = append(found, rule)
		}
	}
	return found
}

// window is the longest range that a rule depends on, as in production.
func (rules Rules) window(rule Rule) (longest time.Duration) {
	rules.inspect(rule, func(node parser.Node, _ []parser.Node) {
		length, _ := windowOf(node)
		longest = max(longest, length)
	})
	return longest
}

// readByAlerts is the set of metrics that some alert depends on. It has "" if an alert selects metrics by a pattern.
func (rules Rules) readByAlerts() map[string]bool {
	read := map[string]bool{}
	for _, rule := range rules {
		if rule.Alert == "" {
			continue
		}
		rules.inspect(rule, func(node parser.Node, _ []parser.Node) {
			if selector, ok := node.(*parser.VectorSelector); ok {
				read[metricName(selector.LabelMatchers)] = true
			}
		})
	}
	return read
}

// supply is what a platform has for rules to read.
type supply struct {
	rules Rules
	store *store
	jobs  []wire.ScrapeTarget
}

// running leaves out the jobs that have had no instance, such as DNS in a scenario that deploys none.
func (s supply) running() supply {
	scraped := s.store.labelValues(model.JobLabel, labels.MustNewMatcher(labels.MatchEqual, model.MetricNameLabel, "up"))
	var jobs []wire.ScrapeTarget
	for _, job := range s.jobs {
		if slices.Contains(scraped, job.Job) {
			jobs = append(jobs, job)
		}
	}
	return supply{s.rules, s.store, jobs}
}

// lacks names the metric or the job that a selector asks for in vain. It is empty if the platform has both.
func (s supply) lacks(selector *parser.VectorSelector) string {
	name := metricName(selector.LabelMatchers)
	if name == "ALERTS" || len(s.rules.recording(name)) > 0 {
		return ""
	}
	declared := slices.ContainsFunc(s.jobs, func(job wire.ScrapeTarget) bool { return slices.Contains(job.Declares, name) })
	if name != "" && !declared && !s.store.has(name) {
		return name
	}
	for _, matcher := range selector.LabelMatchers {
		switch matcher.Name {
		case model.MetricNameLabel:
			if name == "" && !slices.ContainsFunc(s.store.names(), matcher.Matches) {
				return fmt.Sprintf("{%s}", matcher)
			}
		case "metrics_path":
			// kube-prometheus scrapes a kubelet at several paths, and only /metrics is here.
			if !matcher.Matches("/metrics") && !matcher.Matches("") {
				return fmt.Sprintf("%s{%s}", name, matcher)
			}
		case model.JobLabel:
			if !s.serves(name, declared, matcher) {
				return fmt.Sprintf("%s{%s}", name, matcher)
			}
		}
	}
	return ""
}

// serves reports whether a job that the matcher selects has the metric. Another job's having it is not enough.
func (s supply) serves(name string, declared bool, job *labels.Matcher) bool {
	if name == "" || name == "up" || declared {
		return slices.ContainsFunc(s.jobs, func(target wire.ScrapeTarget) bool { return job.Matches(target.Job) })
	}
	return len(s.store.labelValues(model.JobLabel, labels.MustNewMatcher(labels.MatchEqual, model.MetricNameLabel, name), job)) > 0
}

// missing lists what a rule reads, itself or through recording rules, that the platform does not have.
func (s supply) missing(rule Rule) []string {
	return s.missingWhere(rule, func(parser.Node, []parser.Node) bool { return true })
}

// firesForWantOf lists what is missing and whose absence makes the rule true. Such an alert says nothing about the cluster.
func (s supply) firesForWantOf(rule Rule) []string { return s.running().missingWhere(rule, negated) }

func (s supply) missingWhere(rule Rule, wanted func(parser.Node, []parser.Node) bool) (missing []string) {
	s.rules.inspect(rule, func(node parser.Node, path []parser.Node) {
		selector, ok := node.(*parser.VectorSelector)
		if !ok || !wanted(node, path) {
			return
		}
		lacking := s.lacks(selector)
		if lacking != "" && !slices.Contains(missing, lacking) {
			missing = append(missing, lacking)
		}
	})
	return missing
}

// negated reports whether a node lies inside absent, or on the right of unless.
func negated(node parser.Node, path []parser.Node) bool {
	chain := append(slices.Clone(path), node)
	for i, above := range path {
		switch a := above.(type) {
		case *parser.Call:
			if a.Func.Name == "absent" || a.Func.Name == "absent_over_time" {
				return true
			}
		case *parser.BinaryExpr:
			if a.Op == parser.LUNLESS && chain[i+1] == parser.Node(a.RHS) {
				return true
			}
		}
	}
	return false
}
