package cli

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/cli/catalogue"
	"github.com/relapse-harness/relapse/harness"
)

func TestASurpriseIsOneThatTheBackendCanRun(t *testing.T) {
	variant := func(name string, needs harness.Needs) harness.Variant {
		build := func(harness.Site) harness.Incident { return harness.Incident{Needs: needs} }
		return harness.Variant{Name: name, Build: build}
	}
	known := catalogue.Catalogue{
		{Name: "control", Variants: []harness.Variant{variant("any", harness.Needs{})}},
		{Name: "incident", Hints: []string{"look"}, Variants: []harness.Variant{
			variant("real", harness.Needs{RealNodes: true}), variant("any", harness.Needs{}),
			variant("simulated", harness.Needs{SimulatedNodes: true}), variant("stacked", harness.Needs{ControlPlanes: 3}),
		}},
	}
	picks := func(backend harness.Backend) (names []string) {
		for seed := range int64(40) {
			names = append(names, surprise(known, harness.Site{Seed: seed}, backend))
		}
		slices.Sort(names)
		return slices.Compact(names)
	}
	g := NewWithT(t)
	g.Expect(picks(harness.Embedded)).To(ConsistOf("incident/any", "incident/simulated", "incident/stacked"))
	g.Expect(picks(harness.Kind)).To(ConsistOf("incident/any", "incident/real"))
}
