package timeline

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

func newRecorder(control bool) *Recorder {
	outline := report.Timeline{Summary: "a rollout", Checks: make([]report.Track, 1), Series: make([]report.Series, 1)}
	return New(outline, control, func(s string) string { return strings.ReplaceAll(s, "secret", "[redacted]") })
}

func TestTheDiagramAndTheChartAgree(t *testing.T) {
	// The queue fills at the nth reading, whether that is the gauge's or the probe's.
	for n := range int32(8) {
		g, r := NewWithT(t), newRecorder(false)
		var readings atomic.Int32
		full := func() bool { return readings.Add(1) > n }
		look := func(context.Context) ([]part, error) {
			return []part{{name: "vCenter", health: map[bool]report.Health{true: report.Down, false: report.Healthy}[full()]}}, nil
		}
		depth := func(context.Context) (float64, error) { return map[bool]float64{true: 48}[full()], nil }
		s := newSampler([]probe{look}, []Gauge{{Read: depth}})
		for range 5 {
			s.round(t.Context(), r)
			timeline := r.SoFar()
			values := timeline.Series[0].Values
			g.Expect(timeline.Parts[0].Now().Health == report.Down).To(Equal(values[len(values)-1] == 48), "filled at reading %d", n)
		}
		g.Expect(r.SoFar().Series[0].At).To(ContainElement(r.SoFar().Parts[0].Now().At))
	}
}

func TestAwaitSampleWaitsForTheFirstReading(t *testing.T) {
	r := newRecorder(false)
	go r.Sample(t.Context(), Platform{}, []Gauge{{Read: func(context.Context) (float64, error) { return 3, nil }}})
	r.AwaitSample(t.Context())
	NewWithT(t).Expect(r.SoFar().Series[0].Values).To(ContainElement(3.0))
}

func TestAProbeThatHangsHoldsUpNothingElse(t *testing.T) {
	r := newRecorder(false)
	hang := func(context.Context) ([]part, error) {
		<-t.Context().Done()
		return nil, context.Canceled
	}
	answer := func(context.Context) ([]part, error) { return []part{{name: "API server"}}, nil }
	newSampler([]probe{hang, answer}, nil).round(t.Context(), r)
	NewWithT(t).Expect(r.SoFar().Parts).To(HaveExactElements(HaveField("Name", "API server")))
}

func TestAPartThatIsNoLongerListedIsNotHealthy(t *testing.T) {
	g, listed := NewWithT(t), []part{{name: "web", health: report.Healthy}}
	var err error
	look := remembering(func(context.Context) ([]part, error) { return listed, err })
	g.Expect(look(t.Context())).To(Equal(listed))
	listed, err = nil, errors.New("the API server is down")
	g.Expect(look(t.Context())).To(Equal([]part{{name: "web", health: report.Unknown, detail: "cannot be seen"}}))
	err = nil
	g.Expect(look(t.Context())).To(Equal([]part{{name: "web", health: report.Down, detail: "deleted"}}))
}

func TestTheTimeline(t *testing.T) {
	g := NewWithT(t)
	for control, trigger := range map[bool]report.MarkKind{false: report.MarkFault, true: report.MarkChange} {
		r := newRecorder(control)
		r.Event(report.Event{Began: "inject"})
		r.Event(report.Event{Alert: &report.Alert{Name: "Down"}})
		r.Event(report.Event{Alert: &report.Alert{Name: "Down", Labels: map[string]string{"pod": "another"}}})
		r.Event(report.Event{Symptom: "a secret"})
		mark := func(kind report.MarkKind, words string) OmegaMatcher {
			return And(HaveField("Kind", kind), HaveField("Text", words))
		}
		g.Expect(r.SoFar().Marks).To(HaveExactElements(
			mark(report.MarkPhase, "inject"), mark(trigger, "a rollout"), mark(report.MarkAlert, "Down"), mark(report.MarkSymptom, "a [redacted]")))
	}
}

func TestACheckIsNotShownAsPassingOnOldEvidence(t *testing.T) {
	g, r := NewWithT(t), newRecorder(false)
	r.Check(0, nil)
	r.Event(report.Event{Began: "reproduce"})
	timeline := r.SoFar()
	g.Expect(timeline.Checks[0].Now().Health).To(Equal(report.Unknown))
	g.Expect(timeline.Checks[0].Changes[0].At).To(BeNumerically("<", timeline.Marks[0].At), "the pass belongs to the phase before")
	r.Event(report.Event{Began: "remediate"})
	g.Expect(r.SoFar().ChecksPaused).To(BeTrue())
	r.Check(0, nil)
	g.Expect(r.SoFar().ChecksPaused).To(BeFalse())
}
