package report

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/pipeline/format"
)

func TestWhenASymptomFindsACause(t *testing.T) {
	const symptom = "workload-unavailable"
	own := format.Finding{Cause: "team/priority", Subject: "high"}
	seen := own
	seen.SeenAs = &format.Sighting{Symptom: symptom, Subject: "shop/web", Says: "Preempted"}
	web := func(evidence string, pointsAt ...string) format.Finding {
		return format.Finding{Cause: symptom, Subject: "shop/web", Evidence: evidence, PointsAt: pointsAt}
	}
	right := Score{Right: []string{"team/priority high"}}
	missed := Score{Missed: right.Right, Symptoms: []string{"workload-unavailable shop/web"}}
	for name, c := range map[string]struct {
		truth, found format.Finding
		want         Score
	}{
		"it points at the subject": {own, web("", "high"), right},
		"it points elsewhere":      {own, web("", "low"), missed},
		"it points at everything":  {own, web("", "a", "b", "c", "d", "e", "f", "high"), missed},
		"it says the words":        {seen, web("Preempted by pod x"), right},
		"it lacks the words":       {seen, web("keeps crashing", "high"), missed},
		"the cause is named":       {seen, own, right},
		"another cause is named": {own, format.Finding{Cause: "operator-oom", Subject: "high"},
			Score{Missed: right.Right, False: []string{"operator-oom high"}}},
		"a published cause has to be named": {format.Finding{Cause: "operator-oom", Subject: "shop/web"}, web(""),
			Score{Missed: []string{"operator-oom shop/web"}, Symptoms: missed.Symptoms}},
	} {
		NewWithT(t).Expect(ScoreFindings([]format.Finding{c.truth}, []format.Finding{c.found})).To(Equal(c.want), name)
	}
	NewWithT(t).Expect(ScoreFindings(nil, []format.Finding{web("")}).OnControl()).To(Equal(Score{False: missed.Symptoms}))
}
