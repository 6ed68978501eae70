package harness

import (
	"fmt"
	"slices"

	"github.com/relapse-harness/relapse/internal/protocol/site"
)

// Distribution is the product that built a cluster. An incident has the one that its Needs say: TKGI with BOSH, and otherwise Kubeadm.
// A Build that can give both asks its Site, as in Needs{BOSH: site.Among(TKGI, Kubeadm) == TKGI}.
type Distribution = site.Distribution

// The distributions.
const (
	Kubeadm = site.Kubeadm
	TKGI    = site.TKGI
)

// Under is the scenario as a site with that distribution gets it: its fixes and hints are those for the distribution, and its
// variants are built for it unless their Site names another. What the scenario does not have for the distribution is left as it is.
func (s Scenario) Under(asked Distribution) Scenario {
	if asked == "" {
		return s
	}
	if s.Adapt != nil {
		s.Adapt(&s, asked)
	}
	s.Variants = slices.Clone(s.Variants)
	for i, variant := range s.Variants {
		s.Variants[i].Build = func(site Site) Incident {
			if site.Distribution == "" {
				site.Distribution = asked
			}
			return variant.Build(site)
		}
	}
	return s
}

// Distribution is the one that the variant has at a site. A variant that panics has that of a plain platform.
func (v Variant) Distribution(site Site) Distribution {
	incident, _ := contain(func(error) {}, func() (Incident, error) { return v.Build(site), nil })
	return incident.Needs.Distribution()
}

// Has reports whether the variant can take a distribution's shape.
func (v Variant) Has(d Distribution) bool { return v.Distribution(Site{Distribution: d}) == d }

// Distributions says in a sentence which ones a variant has, and which of them it takes as the scenario stands.
func (s Scenario) Distributions(v Variant) string {
	takes := v.Distribution(Site{})
	for _, other := range site.Distributions {
		if other != takes && v.Has(other) {
			return fmt.Sprintf("It runs as %s, and as %s if the site file has that distribution.", takes, other)
		}
	}
	return fmt.Sprintf("It %s, so a site file's distribution leaves it as it is.", s.confinedTo(takes))
}

func (s Scenario) confinedTo(has Distribution) string {
	if s.Vendor != "" {
		return "belongs to " + s.Vendor
	}
	return "is written only for " + string(has)
}

// distributionWarnings tells a site that its distribution did not apply.
func (p *plan) distributionWarnings(s Scenario) []string {
	asked, has := p.Files.Distribution(), p.Needs.Distribution()
	if asked == "" || asked == has {
		return nil
	}
	return []string{fmt.Sprintf("this incident %s, so it was left as it is and did not run as %s", s.confinedTo(has), asked)}
}
