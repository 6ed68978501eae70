package report

import (
	"encoding/json"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
)

func TestATimelineIsBounded(t *testing.T) {
	g, timeline := NewWithT(t), Timeline{Series: make([]Series, 1), Parts: make([]Track, 1)}
	const last = 100_000
	for i := range last + 1 {
		timeline.Series[0].Add(float64(i), float64(i))
		timeline.Parts[0].Set(Change{At: float64(i), Health: []Health{Healthy, Down}[i%2]})
		timeline.Add(Mark{At: float64(i)})
	}
	at := timeline.Series[0].At
	g.Expect(len(at)).To(BeNumerically("~", 300, 101))
	g.Expect([]float64{at[0], at[len(at)-1], timeline.Parts[0].Now().At, timeline.Marks[0].At}).To(Equal([]float64{0, last, last, 0}))
	g.Expect(at[len(at)/2]).To(BeNumerically("~", last/2, last/4), "the points are spread over the whole time")
	g.Expect(slices.IsSorted(at) && slices.Equal(at, timeline.Series[0].Values)).To(BeTrue())
	g.Expect([]int{len(timeline.Marks), len(timeline.Parts[0].Changes)}).To(Equal([]int{maxMarks, maxChanges}))
}

func TestAStepOfASeriesKeepsItsTime(t *testing.T) {
	var series Series
	for second := range 10_000 {
		series.Add(float64(second), float64(min(second/7_001, 1)*48))
	}
	NewWithT(t).Expect(series).To(Equal(Series{At: []float64{0, 7000, 7001, 9999}, Values: []float64{0, 0, 48, 48}}))
}

func TestBlindRevealsNothingOfTheCause(t *testing.T) {
	const secret = "SECRET"
	g, down := NewWithT(t), []Change{{Health: Down, Detail: secret}}
	run := filled[Run](secret)
	run.Scenario, run.Variant, run.Family, run.Logs, run.Timeline = secret, secret, secret, secret, &Timeline{
		Summary: secret, Lesson: secret, Series: []Series{{Name: secret}},
		Parts:  []Track{{Name: "etcd", Changes: down}},
		Checks: []Track{{Name: "a pod runs", Public: true, Changes: down}, {Name: secret, Changes: down}},
	}
	for _, kind := range []MarkKind{MarkFault, MarkChange, MarkAlert, "a later kind"} {
		run.Timeline.Add(Mark{Kind: kind, Text: secret})
	}
	blind := Blind(run)
	g.Expect(json.Marshal(blind)).NotTo(ContainSubstring(secret))
	g.Expect(blind.Timeline.Marks).To(HaveExactElements(blind.Timeline.Marks[0], blind.Timeline.Marks[0]), "a control looks like an incident")
	g.Expect(blind.Timeline.Parts[0].Now().Health).To(Equal(Unknown))
	g.Expect(blind.Timeline.Checks).To(And(HaveLen(2), HaveEach(HaveField("Now().Health", Down))))
}

func TestBlindChecksKeepTheirHistory(t *testing.T) {
	history := func(broke, mended float64) []Change {
		return []Change{{At: 1, Health: Healthy}, {At: broke, Health: Down}, {At: mended, Health: Healthy}}
	}
	checks := []Track{{Name: "public", Public: true, Changes: history(5, 6)}, {Changes: history(3, 8)}, {Changes: history(4, 9)}}
	NewWithT(t).Expect(BlindChecks(checks)).To(Equal([]Track{
		{Name: "public", Changes: history(5, 6)}, {Name: HiddenChecks, Changes: history(3, 9)},
	}))
}
