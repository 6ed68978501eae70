package harness

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
)

func withVault(scope *Scope) Scenario {
	return Scenario{Variants: []Variant{{Build: func(site Site) Incident {
		return Incident{Needs: Needs{VCenter: true}, Scope: scope, Checks: []Check{{Name: site.Name("vault")}}}
	}}}}
}

func planUnder(t *testing.T, siteFile string, s Scenario, o Options) (plan, error) {
	o.Logs, o.Site = t.TempDir(), filepath.Join(t.TempDir(), "site.yaml")
	NewWithT(t).Expect(os.WriteFile(o.Site, []byte(siteFile), 0o600)).To(Succeed())
	return newPlan(t.Context(), s, o)
}

func TestASitesNamesHoldOnEverySeed(t *testing.T) {
	g, s := NewWithT(t), withVault(nil)
	for seed := range int64(3) {
		p, err := planUnder(t, "names: {vault: ours, vcenter: vc01}", s, Options{Seed: seed})
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(p.build(s.Variants[0]).Checks[0].Name).To(Equal("ours"))
		g.Expect(p.spec().Site.Name("vcenter")).To(Equal("vc01"))
	}
	const mistyped = "names:\n  vautl: ours"
	g.Expect(planUnder(t, mistyped, s, Options{})).Error().To(MatchError(ContainSubstring(`site.yaml:2: unknown name "vautl"; the nearest is "vault"`)))
	g.Expect(planUnder(t, mistyped, s, Options{AllowUnusedNames: true})).Error().NotTo(HaveOccurred())
}

func TestASitesAllowancesAddToTheScenarios(t *testing.T) {
	g, own := NewWithT(t), Allowing(Allowance{Why: "needed"})
	p, err := planUnder(t, "allow: [{resource: configmaps, why: habit}]", withVault(nil), Options{})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(p.build(withVault(own).Variants[0]).Scope.Allow()).To(HaveExactElements(HaveField("Why", "needed"), HaveField("Why", "habit")))
	g.Expect(own.Allow()).To(HaveLen(1))
	g.Expect(p.build(withVault(nil).Variants[0]).Scope.Allow()).To(HaveExactElements(HaveField("Why", "habit")))
}
