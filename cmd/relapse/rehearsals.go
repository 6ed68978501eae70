package main

import (
	"slices"
	"sync"

	"github.com/relapse-harness/relapse/internal/judge/script"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/scenarios"
)

// scenariosByCause has the first variant of each built-in scenario that has a cause. It is made when doctor first has a finding.
var scenariosByCause = sync.OnceValue(func() map[format.Cause][]string {
	names := map[format.Cause][]string{}
	for _, scenario := range scenarios.All() {
		// Its pairs only repeat the other scenarios.
		if scenario.Name == "compound" {
			continue
		}
		var seen []format.Cause
		for i, variant := range scenario.Variants {
			incident, built := script.Preview(variant, 0)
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
})

func rehearsals(cause format.Cause) []string { return scenariosByCause()[cause] }
