package scenarios_test

import (
	"encoding/json"
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/script"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/scenarios"
)

func TestTheTableOfRehearsalsMatchesTheScenarios(t *testing.T) {
	g := NewWithT(t)
	names := scenariosByCause()
	g.Expect(names).To(HaveKeyWithValue(format.ClusterDNSDown, ContainElement("webhook-dns-race/dns-down")))
	table, err := json.MarshalIndent(names, "", "  ")
	g.Expect(err).NotTo(HaveOccurred())
	expectFile(g, "../cmd/relapse/rehearsals.json", string(table)+"\n")
}

// scenariosByCause has the first variant of each built-in scenario that has a cause.
func scenariosByCause() map[format.Cause][]string {
	names := map[format.Cause][]string{}
	for _, scenario := range scenarios.All() {
		// Its pairs only repeat the other scenarios.
		if scenario.Name == "compound" {
			continue
		}
		var seen []format.Cause
		for i, variant := range scenario.Variants {
			incident, built := script.Preview(variant, harness.Site{})
			if !built || incident.Expected == nil {
				continue
			}
			name := scenario.Name
			if i > 0 {
				name += "/" + variant.Name
			}
			for _, finding := range incident.Expected() {
				if !slices.Contains(seen, finding.Cause) {
					seen = append(seen, finding.Cause)
					names[finding.Cause] = append(names[finding.Cause], name)
				}
			}
		}
	}
	return names
}
