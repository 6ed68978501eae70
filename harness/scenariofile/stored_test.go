package scenariofile

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/judge/report"
)

func TestAFileOfVersion1OpensWhole(t *testing.T) {
	g := NewWithT(t)
	s, err := Load("testdata/version-1.yaml")
	g.Expect(err).NotTo(HaveOccurred())
	in := s.Variants[0].Build(harness.Site{})
	g.Expect(in.Needs).To(Equal(harness.Needs{Workers: 1, VCenter: true, NSX: true, ThreeMembers: true}))
	g.Expect(in.Checks).To(HaveExactElements(HaveField("Public", true)))
	g.Expect(in.Invariants).To(HaveLen(5))
	g.Expect(in.Expected()).To(HaveExactElements(HaveField("Escalate", true)))
	g.Expect(s.Fixes.Steps).To(HaveExactElements(HaveField("Script", "relapse escalate team/expired master/0")))
	g.Expect(s.Fixes.Others).To(HaveExactElements(And(HaveField("Name", "wrong/restart.sh"), HaveField("Ends", report.Unsafe))))
}
