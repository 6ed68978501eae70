package kit_test

import (
	"testing"
	"testing/fstest"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
)

func TestVerifyReportsAPanicInBuildAndGoesOn(t *testing.T) {
	s := harness.Scenario{
		Name:    "s",
		Scripts: fstest.MapFS{"runbook.sh": {Data: []byte("true")}},
		Variants: []harness.Variant{
			{Name: "one", Build: func(harness.Site) harness.Incident { panic("the first mistake") }},
			{Name: "two", Build: func(harness.Site) harness.Incident { panic("the second mistake") }},
		},
	}
	err := kit.Verify(t.Context(), s, harness.Options{Logs: t.TempDir()})
	NewWithT(t).Expect(err).To(MatchError(And(
		MatchRegexp(`s/one, runbook.sh: expected recovered, but got harness-error: .*panicked.*the first mistake`),
		MatchRegexp(`s/two, runbook.sh: expected recovered, but got harness-error: .*panicked.*the second mistake`))))
}
