package kit

import (
	"slices"

	"github.com/relapse-harness/relapse/harness"
)

// Build builds a variant that is known to exist.
func Build(s harness.Scenario, variant string, site harness.Site) harness.Incident {
	v, err := s.Variant(variant)
	if err != nil {
		panic(err)
	}
	return v.Build(site)
}

// Healthy puts the healthy systems of several incidents on one platform, with all their checks and none of their faults.
func Healthy(parts ...harness.Incident) (whole harness.Incident) {
	var setups, backgrounds []harness.Step
	for _, part := range parts {
		whole.Needs = whole.Needs.With(part.Needs)
		whole.Timers = slices.Concat(whole.Timers, part.Timers)
		whole.Checks = Union(whole.Checks, part.Checks, func(c harness.Check) string { return c.Name })
		whole.Gauges = append(whole.Gauges, part.Gauges[:min(len(part.Gauges), 1)]...)
		whole.Persist = max(whole.Persist, part.Persist)
		whole.Hold = max(whole.Hold, part.Hold)
		setups = append(setups, part.Setup)
		backgrounds = append(backgrounds, part.Background)
	}
	whole.Setup, whole.Background = Together(setups...), Together(backgrounds...)
	return whole
}

// Union keeps one of what both lists have under the same name.
func Union[T any](a, b []T, name func(T) string) []T {
	union := slices.Clone(a)
	for _, item := range b {
		if !slices.ContainsFunc(a, func(other T) bool { return name(other) == name(item) }) {
			union = append(union, item)
		}
	}
	return union
}

// Solitary is the tag of a scenario whose healthy platform already gets in the way of other incidents.
const Solitary = "solitary"
