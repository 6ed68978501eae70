package cli

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/cli/catalogue"
	"github.com/relapse-harness/relapse/harness"
)

func TestASurpriseIsOneThatTheBackendCanRun(t *testing.T) {
	variant := func(name string, realNodes bool) harness.Variant {
		build := func(harness.Site) harness.Incident {
			return harness.Incident{Needs: harness.Needs{RealNodes: realNodes}}
		}
		return harness.Variant{Name: name, Build: build}
	}
	known := catalogue.Catalogue{
		{Name: "control", Variants: []harness.Variant{variant("any", false)}},
		{Name: "incident", Hints: []string{"look"}, Variants: []harness.Variant{variant("real", true), variant("any", false)}},
	}
	picks := func(backend harness.Backend) (names []string) {
		for seed := range int64(20) {
			names = append(names, surprise(known, harness.Site{Seed: seed}, backend))
		}
		return names
	}
	g := NewWithT(t)
	g.Expect(picks(harness.Embedded)).To(HaveEach("incident/any"))
	g.Expect(picks(harness.Kind)).To(ContainElements("incident/any", "incident/real"))
}
