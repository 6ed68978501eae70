package script

import (
	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// Preview builds a variant outside a run, where a panic would end the whole batch. If Build panics, built is false, and if
// Expected panics, it lists nothing. The panic itself is dropped, since each of the variant's runs meets it again and reports it.
func Preview(variant harness.Variant, site harness.Site) (incident harness.Incident, built bool) {
	defer func() { _ = recover() }()
	incident = variant.Build(site)
	if expected := incident.Expected; expected != nil {
		incident.Expected = func() []format.Finding {
			defer func() { _ = recover() }()
			return expected()
		}
	}
	return incident, true
}
