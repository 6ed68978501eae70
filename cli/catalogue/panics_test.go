package catalogue

import (
	"testing"
	"testing/fstest"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/script"
)

// halfBroken has a default variant that cannot be built.
func halfBroken() harness.Scenario {
	return harness.Scenario{
		Name:    "half-broken",
		Scripts: fstest.MapFS{script.RunbookPath: {Data: []byte("true")}},
		Variants: []harness.Variant{
			{Name: "broken", Build: func(harness.Site) harness.Incident { panic("a mistake") }},
			{Name: "sound", Build: func(site harness.Site) harness.Incident {
				return harness.Incident{Checks: []harness.Check{{Name: site.Name("vault")}}}
			}},
		},
	}
}

func TestAVariantThatPanicsDoesNotHideTheNamesOfTheOthers(t *testing.T) {
	NewWithT(t).Expect(harness.Names(halfBroken())).To(ContainElement("vault"))
}

func TestAPanicInHalfOfAPairIsLeftToThePairsRuns(t *testing.T) {
	g := NewWithT(t)
	known := BuiltIn().Shadowed(Catalogue{halfBroken()})
	_, variant, err := known.Find("compound/bad-corefile+half-broken")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(func() { variant.Build(harness.Site{}) }).To(PanicWith("a mistake"))
}
