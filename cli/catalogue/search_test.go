package catalogue

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestSearchPutsTheClosestErrorFirst(t *testing.T) {
	const pasted = `Error from server (InternalError): Internal error occurred: failed calling webhook "check.acme.io": failed to call ` +
		`webhook: Post "https://hook.acme.svc:443/v1?timeout=10s": tls: failed to verify certificate: `
	for query, want := range map[string]string{
		"Too many outstanding":                                      "cns-flood",
		"TOO MANY\r\n  outstanding operations.":                     "cns-flood",
		pasted + "x509: certificate signed by unknown authority":    "webhook-ca-mismatch",
		"rpc error: etcdserver: mvcc: database space exceeded":      "etcd-nospace",
		"unable to retrieve the complete list of server APIs: x/v1": "dead-apiservice",
		"corefile": "bad-corefile",
	} {
		matches := BuiltIn().Search(query)
		NewWithT(t).Expect(matches).To(ContainElement(HaveField("Scenario.Name", want)), query)
		for _, match := range matches {
			if match.Scenario.Name == want && match.Shared != matches[0].Shared {
				t.Errorf("%q: %s comes before %s", query, matches[0].Scenario.Name, want)
			}
		}
	}
}

func TestSearchFindsNothingInUnrelatedText(t *testing.T) {
	for _, query := range []string{"", " … ", "the printer is out of magenta"} {
		NewWithT(t).Expect(BuiltIn().Search(query)).To(BeEmpty(), query)
	}
}

func TestFamiliesEndWithTheControlsAndTheUntagged(t *testing.T) {
	c := Catalogue{{Name: "mine"}, {Name: "healthy", Tags: []string{"controls"}}, {Name: "a", Tags: []string{"etcd", "dns"}}}
	NewWithT(t).Expect(c.Families()).To(HaveExactElements(
		HaveField("Name", "etcd"), HaveField("Name", "controls"), HaveField("Name", "untagged")))
}
