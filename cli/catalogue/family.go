package catalogue

import (
	"maps"
	"slices"

	"github.com/relapse-harness/relapse/harness"
)

// Family is the scenarios that share their first tag.
type Family struct {
	Name      string
	Scenarios []harness.Scenario
}

// These families come after the others, since they name no part of a platform.
const (
	controls = "controls"
	untagged = "untagged"
)

// Families groups the scenarios, in the order of the families' names.
func (c Catalogue) Families() []Family {
	members := map[string][]harness.Scenario{}
	for _, s := range c {
		name := untagged
		if len(s.Tags) > 0 {
			name = s.Tags[0]
		}
		members[name] = append(members[name], s)
	}
	var families, last []Family
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if name == controls || name == untagged {
			last = append(last, Family{name, members[name]})
		} else {
			families = append(families, Family{name, members[name]})
		}
	}
	return append(families, last...)
}
