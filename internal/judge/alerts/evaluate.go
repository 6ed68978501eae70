package alerts

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/template"
)

// evaluator is one rule in one run. Its states follow
// https://prometheus.io/docs/prometheus/latest/configuration/alerting_rules/.
type evaluator struct {
	*Rule
	external labels.Labels
	// short is the expression as shortened at that pace.
	short string
	pace  int
	// live are the series that the rule last wrote: what it records, or its part of ALERTS.
	live   []*series
	active map[uint64]*instance
	// err is that of the last evaluation, and firstErr the first of the run.
	err, firstErr error
	// longestPending is how long an instance that began after the fault has waited to fire.
	longestPending time.Duration
	everPending    bool
	// reported counts the instances that are in the report, and unreported those for which there was no room.
	reported, unreported int
	// discarded says why an alert that fired was not counted.
	discarded string
}

// instance is one label set for which an alerting rule's condition holds.
type instance struct {
	labels labels.Labels
	sample promql.Sample
	// since is when the condition began to hold, and lastTrue when it last did.
	since, lastTrue time.Time
	// starved is how much time had already been lost to a busy machine when the condition began to hold.
	starved     time.Duration
	firing      bool
	beforeFault bool
	// notice is nil until it fires, and stays so if it is not reported.
	notice *notice
}

// waited is how much of its rule's "for" the instance has served.
func (one *instance) waited(now snapshot) time.Duration {
	lost := now.starved - one.starved
	return now.at.Sub(one.since) - lost
}

// transitions are the instances that one evaluation fired and resolved.
type transitions struct{ fired, resolved []*instance }

var errDuplicate = errors.New("two of its series have the same labels once the rule's labels are applied")

// evaluate leaves the rule's state as it was if the query fails, as Prometheus does.
func (e *evaluator) evaluate(ctx context.Context, now snapshot) transitions {
	var changed transitions
	now.clock = now.clock.of(e.Rule)
	samples, err := e.query(ctx, now)
	if err == nil && e.Record != "" {
		err = e.record(now, samples)
	} else if err == nil {
		changed, err = e.alert(ctx, now, samples)
	}
	if ctx.Err() != nil {
		return changed
	}
	e.err = err
	if e.firstErr == nil {
		e.firstErr = err
	}
	return changed
}

func (e *evaluator) query(ctx context.Context, now snapshot) (promql.Vector, error) {
	if e.pace != now.clock.pace {
		short, err := now.clock.rewrite(e.Expr)
		if err != nil {
			return nil, executionError{err}
		}
		e.short, e.pace = short, now.clock.pace
	}
	return now.evaluate(ctx, e.short)
}

func (e *evaluator) checkLimit(series int) error {
	if e.limit > 0 && series > e.limit {
		return fmt.Errorf("it gives %d series, and its group's limit is %d", series, e.limit)
	}
	return nil
}

func (e *evaluator) record(now snapshot, samples promql.Vector) error {
	for i, sample := range samples {
		set := labels.NewBuilder(sample.Metric).Set(model.MetricNameLabel, e.Record)
		for name, value := range e.Labels {
			set.Set(name, value)
		}
		samples[i].Metric = withDefaults(set.Labels(), e.external)
	}
	if samples.ContainsSameLabelset() {
		return errDuplicate
	}
	if err := e.checkLimit(len(samples)); err != nil {
		return err
	}
	now.store.update(func() { e.live = now.store.replace(e.live, samples) })
	return nil
}

func (e *evaluator) alert(ctx context.Context, now snapshot, samples promql.Vector) (transitions, error) {
	var changed transitions
	present := map[uint64]*instance{}
	for _, sample := range samples {
		set := labels.NewBuilder(sample.Metric).Del(model.MetricNameLabel)
		for name, value := range e.expand(ctx, now, e.Labels, sample) {
			set.Set(name, value)
		}
		all := withDefaults(set.Set(labels.AlertName, e.Alert).Labels(), e.external)
		if present[all.Hash()] != nil {
			return changed, errDuplicate
		}
		present[all.Hash()] = &instance{labels: all, sample: sample, since: now.at, starved: now.starved}
	}
	// Prometheus drops all of a rule's alerts when they exceed the limit.
	exceeded := e.checkLimit(len(present))
	if exceeded != nil {
		clear(present)
	}
	for hash, found := range present {
		if e.active[hash] == nil {
			e.active[hash] = found
		}
		e.active[hash].sample, e.active[hash].lastTrue = found.sample, now.at
	}
	for hash, one := range e.active {
		keepFiring := exceeded == nil && one.firing && now.at.Sub(one.lastTrue) <= now.clock.shorten(time.Duration(e.KeepFiringFor))
		switch {
		case present[hash] == nil && keepFiring:
		case present[hash] == nil:
			delete(e.active, hash)
			if one.firing {
				changed.resolved = append(changed.resolved, one)
			}
		case one.firing:
		case one.waited(now) >= now.clock.shorten(e.holdFor()):
			one.firing = true
			changed.fired = append(changed.fired, one)
		case !one.beforeFault:
			e.everPending = true
			e.longestPending = max(e.longestPending, now.at.Sub(one.since))
		}
	}
	e.recordStates(now)
	return changed, exceeded
}

func (e *evaluator) recordStates(now snapshot) {
	var states promql.Vector
	for _, one := range e.active {
		set := labels.NewBuilder(one.labels).Set(model.MetricNameLabel, "ALERTS").Set("alertstate", one.state())
		states = append(states, promql.Sample{Metric: set.Labels(), F: 1})
	}
	now.store.update(func() { e.live = now.store.replace(e.live, states) })
}

func (one *instance) state() string {
	if one.firing {
		return "firing"
	}
	return "pending"
}

// templateVariables are those that Prometheus defines for labels and annotations.
const templateVariables = "{{$labels := .Labels}}{{$externalLabels := .ExternalLabels}}{{$externalURL := .ExternalURL}}{{$value := .Value}}"

func (e *evaluator) expand(ctx context.Context, now snapshot, templates map[string]string, sample promql.Sample) map[string]string {
	data := template.AlertTemplateData(sample.Metric.Map(), e.external.Map(), "", sample)
	query := func(ctx context.Context, query string, _ time.Time) (promql.Vector, error) {
		return now.query(ctx, query)
	}
	expanded := map[string]string{}
	for name, source := range templates {
		if !strings.Contains(source, "{{") {
			expanded[name] = source
			continue
		}
		at := model.TimeFromUnixNano(now.at.UnixNano())
		text, err := template.NewTemplateExpander(ctx, templateVariables+source, e.Alert, data, at, query, &url.URL{}, nil).Expand()
		if err != nil {
			text = fmt.Sprintf("<error expanding template: %s>", err)
		}
		expanded[name] = text
	}
	return expanded
}
