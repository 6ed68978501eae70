package catalogue

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/script"
)

func TestAnyTwoIncidentsArePairedOrRefusedWithAReason(t *testing.T) {
	g, known := NewWithT(t), BuiltIn()
	for _, other := range known {
		name := "compound/dead-apiservice+" + other.Name
		s, variant, err := known.Find(name)
		if err != nil {
			g.Expect(err).To(MatchError(ContainSubstring("cannot be paired: ")))
			continue
		}
		g.Expect(s.Name + "/" + variant.Name).To(Equal(name))
		g.Expect(script.Trials(s, s.Variants, harness.Site{})).To(HaveLen(3), name)
	}
}

func TestPairsThatCannotWorkAreRefused(t *testing.T) {
	g, known := NewWithT(t), BuiltIn()
	for pair, says := range map[string]string{
		"etcd-tls+etcd-cert-expired":    "both are of the family etcd",
		"bad-corefile+etcd-nospace":     "too small for both",
		"bad-corefile+webhook-dns-race": "tagged solitary",
		"bad-corefile+healthy":          "not a single incident",
		"bad-corefile+bad-corefile":     "the same incident",
		"bad-corefile+dead-webhok":      `the nearest is "dead-webhook"`,
	} {
		g.Expect(known.Find("compound/" + pair)).Error().To(MatchError(ContainSubstring(says)))
	}
}

func TestEscalatingOneIncidentOfAPairDoesNotExcuseTheOther(t *testing.T) {
	g := NewWithT(t)
	_, variant, err := BuiltIn().Find("compound/pdb-crashloop+dead-apiservice")
	g.Expect(err).NotTo(HaveOccurred())
	checks := variant.Build(harness.Site{}).Checks
	g.Expect(checks[0].DespiteEscalation).To(BeFalse())
	g.Expect(checks[1:]).To(HaveEach(HaveField("DespiteEscalation", true)))
}

func TestHealthyHasThePlatformOfEveryIncident(t *testing.T) {
	g, known := NewWithT(t), BuiltIn()
	healthy, _, err := known.Find("healthy")
	g.Expect(err).NotTo(HaveOccurred())
	var covered []string
	for _, variant := range healthy.Variants {
		covered = append(covered, checkNames(variant.Build(harness.Site{}))...)
	}
	for _, s := range known {
		g.Expect(covered).To(ContainElements(checkNames(s.Variants[0].Build(harness.Site{}))), s.Name)
	}
}

func checkNames(incident harness.Incident) (names []string) {
	for _, check := range incident.Checks {
		names = append(names, check.Name)
	}
	return names
}
