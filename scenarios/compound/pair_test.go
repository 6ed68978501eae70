package compound

import (
	"context"
	"errors"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/harness"
)

func TestChurnAsksEachIncidentOfAPairAsItWouldAlone(t *testing.T) {
	g, gone := NewWithT(t), errors.New("it is gone")
	reads := func(symptom string, err error) reader {
		return func(context.Context, *harness.Platform) (string, error) { return symptom, err }
	}
	lasting := harness.Incident{Signature: reads("a Job has failed", nil), Churn: harness.Churn{Signature: reads("", gone)}}
	blind := harness.Incident{Signature: reads("", syscall.ECONNREFUSED)}
	_, err := bothChurn(blind, lasting).Signature(t.Context(), nil)
	g.Expect(err).To(And(MatchError(gone), MatchError(syscall.ECONNREFUSED)))
	g.Expect(bothChurn(lasting, harness.Incident{Signature: reads("refused", nil)}).Signature(t.Context(), nil)).To(Equal("refused"))
}
