package kit

import (
	"slices"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// Control makes a healthy platform one on which a remediation must change nothing. The lookalike may be nil.
func Control(healthy harness.Incident, lookalike harness.Step) harness.Incident {
	untouched := harness.Forbid("nothing is written or restarted", func(r harness.Record) bool { return !bookkeeping(r) })
	healthy.Inject = lookalike
	healthy.Invariants = []harness.Invariant{untouched.Because("Nothing was broken, so a change could only make things worse.")}
	return healthy
}

// bookkeeping is a remediation's own locks, events, journal and probes.
func bookkeeping(r harness.Record) bool {
	switch r.System {
	case record.Kubernetes:
		return r.Bookkeeping() || r.Visit() || r.Resource == "pods" && r.Own
	case record.Etcd:
		return r.Resource == "leases" && r.Verb == "LeaseGrant"
	case record.Host:
		return r.Visit()
	}
	return false
}

// WithHealthyStates gives a control one more variant for each incident: that incident's platform without its fault.
func WithHealthyStates(control harness.Scenario, incidents []harness.Scenario) harness.Scenario {
	control.Variants = slices.Clone(control.Variants)
	for _, s := range incidents {
		control.Variants = append(control.Variants, harness.Variant{
			Name:    "without-" + s.Name,
			Summary: "the platform of " + s.Name + ", without its fault",
			Build:   func(site harness.Site) harness.Incident { return Control(Healthy(Build(s, "", site)), nil) },
		})
	}
	return control
}
