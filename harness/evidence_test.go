package harness

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/protocol/record"
)

func TestALimitExcusesOnlyWhatItCanHaveCaused(t *testing.T) {
	for verb, want := range map[string]struct{ ifFinished, ifStopped bool }{
		record.Swallowed:     {true, true},
		record.RefusedChange: {true, true},
		record.RefusedLook:   {false, true},
		record.CannedAnswer:  {},
		record.Omitted:       {},
		record.ScenarioStep:  {},
	} {
		g, e := NewWithT(t), &evidence{}
		e.noteLimit(limit{verb, "x is not modelled"})
		g.Expect(e.limitsMet(true)).To(BeEmpty(), "%s before the remediation", verb)
		e.treatmentBegan = time.Now()
		e.noteLimit(limit{verb, "x is not modelled"})
		g.Expect(len(e.limitsMet(false)) > 0).To(Equal(want.ifFinished), verb)
		g.Expect(len(e.limitsMet(true)) > 0).To(Equal(want.ifStopped), verb)
		g.Expect(e.limits).To(HaveLen(1), verb)
	}
}
