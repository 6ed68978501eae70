package heal

import (
	"context"
	"fmt"
	"slices"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/survey"
)

// secondCause is a remedy that removed its cause, and so brought to light another that keeps the same subject unwell.
type secondCause struct {
	first format.Cause
	// found has only the newly seen causes.
	found survey.Survey
}

func (s secondCause) Error() string {
	return fmt.Sprintf("%s is gone, and its symptoms are not: %s was behind it", s.first, s.found.Diagnoses[0].Cause())
}

// lookBehind returns nil unless a plan's cause is gone, and its subject has another cause that this heal has not planned for.
func (h *Healer) lookBehind(ctx context.Context, applied plan.Diagnosis) *secondCause {
	now := h.Survey(ctx)
	remains := slices.ContainsFunc(now.Diagnoses, func(d plan.Diagnosis) bool { return overlap(d, applied) })
	if remains || h.unread(applied, now) != nil {
		return nil
	}
	found := now
	found.Diagnoses = nil
	for _, d := range now.Diagnoses {
		planned := slices.ContainsFunc(h.planned, func(earlier plan.Diagnosis) bool { return overlap(earlier, d) })
		if len(d.Steps) > 0 && sameSubject(d, applied) && !planned {
			found.Diagnoses = append(found.Diagnoses, d)
		}
	}
	if len(found.Diagnoses) == 0 {
		return nil
	}
	return &secondCause{first: applied.Cause(), found: found}
}

func sameSubject(a, b plan.Diagnosis) bool {
	return slices.ContainsFunc(a.Findings, func(f format.Finding) bool { return b.Names(f.Subject) })
}
