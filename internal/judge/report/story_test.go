package report

import (
	"encoding/json"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
)

func TestAStoryIsBounded(t *testing.T) {
	g, story := NewWithT(t), Story{Series: make([]Series, 1), Parts: make([]Track, 1)}
	const last = 100_000
	for i := range last + 1 {
		story.Series[0].Add(float64(i), float64(i))
		story.Parts[0].Set(Change{At: float64(i), Health: []Health{Healthy, Down}[i%2]})
		story.Add(Mark{At: float64(i)})
	}
	at := story.Series[0].At
	g.Expect(len(at)).To(BeNumerically("~", 300, 101))
	g.Expect([]float64{at[0], at[len(at)-1], story.Parts[0].Now().At, story.Marks[0].At}).To(Equal([]float64{0, last, last, 0}))
	g.Expect(at[len(at)/2]).To(BeNumerically("~", last/2, last/4), "the points are spread over the whole time")
	g.Expect(slices.IsSorted(at) && slices.Equal(at, story.Series[0].Values)).To(BeTrue())
	g.Expect([]int{len(story.Marks), len(story.Parts[0].Changes)}).To(Equal([]int{maxMarks, maxChanges}))
}

func TestBlindTellsNothingOfTheCause(t *testing.T) {
	const secret = "SECRET"
	g, down := NewWithT(t), []Change{{Health: Down, Detail: secret}}
	run := saying(secret)
	run.Scenario, run.Variant, run.Story = secret, secret, &Story{
		Summary: secret, Lesson: secret, Marks: []Mark{{Kind: MarkFault, Text: secret}}, Series: []Series{{Name: secret}},
		Parts:  []Track{{Name: "etcd", Changes: down}},
		Checks: []Track{{Name: "a pod runs", Public: true, Changes: down}, {Name: secret, Changes: down}, {Name: secret, Changes: []Change{{Health: Healthy}}}},
	}
	blind := Blind(run)
	g.Expect(json.Marshal(blind)).NotTo(ContainSubstring(secret))
	g.Expect(blind.Story.Parts[0].Now().Health).To(Equal(Unknown))
	g.Expect(blind.Story.Checks).To(And(HaveLen(2), HaveEach(HaveField("Now().Health", Down))))
}
