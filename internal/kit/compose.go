package kit

import (
	"context"
	"slices"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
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
		n := &whole.Needs
		n.Workers, n.AddonWorker = max(n.Workers, part.Needs.Workers), max(n.AddonWorker, part.Needs.AddonWorker)
		n.VCenter, n.BOSH, n.NSX = n.VCenter || part.Needs.VCenter, n.BOSH || part.Needs.BOSH, n.NSX || part.Needs.NSX
		n.LeaderElection, n.EtcdQuota = n.LeaderElection || part.Needs.LeaderElection, max(n.EtcdQuota, part.Needs.EtcdQuota)
		whole.Timers, whole.Checks = slices.Concat(whole.Timers, part.Timers), Union(whole.Checks, part.Checks, func(c harness.Check) string { return c.Name })
		whole.Gauges = append(whole.Gauges, part.Gauges[:min(len(part.Gauges), 1)]...)
		whole.Persist, whole.Hold = max(whole.Persist, part.Persist), max(whole.Hold, part.Hold)
		setups, backgrounds = append(setups, part.Setup), append(backgrounds, part.Background)
	}
	whole.Setup, whole.Background = Together(setups...), Together(backgrounds...)
	return whole
}

// Union keeps one of what both lists have under the same name.
func Union[T any](a, b []T, name func(T) string) []T {
	return slices.Concat(a, slices.DeleteFunc(slices.Clone(b), func(item T) bool {
		return slices.ContainsFunc(a, func(other T) bool { return name(other) == name(item) })
	}))
}

// Reproduced is the step that waits for an incident's signature.
func Reproduced(in harness.Incident) harness.Step {
	return func(ctx context.Context, p *harness.Platform) error {
		return poll.Until(ctx, func(ctx context.Context) error { _, err := in.Signature(ctx, p); return err })
	}
}
