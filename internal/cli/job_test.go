package cli

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/harness"
)

func TestShardsCoverEveryJobOnceAndKeepRepeatsTogether(t *testing.T) {
	g := NewWithT(t)
	choices, _ := selection{all: true}.resolve(nil)
	jobs, err := (&batch{}).repeated(choices[:3], remedy{}, []int64{0}, 2)
	g.Expect(err).NotTo(HaveOccurred())
	first, one := shardFlag{1, 2}.take(jobs)
	second, two := shardFlag{2, 2}.take(jobs)
	var numbers []int
	for _, j := range append(first, second...) {
		numbers = append(numbers, j.number)
	}
	g.Expect(numbers).To(Equal([]int{1, 2, 5, 6, 3, 4}))
	_, other := shardFlag{2, 2}.take(jobs[1:])
	g.Expect(two.Plan).To(And(Equal(one.Plan), Not(Equal(other.Plan))))
}

func TestParallelFitsCoresAndMemory(t *testing.T) {
	const gib = 1 << 30
	got := []int{fit(harness.Embedded, 2, 24*gib), fit(harness.Embedded, 16, 3*gib), fit(harness.Embedded, 4, gib/2), fit(harness.Kind, 2, 24*gib), fit(harness.Kind, 16, 8*gib)}
	NewWithT(t).Expect(got).To(Equal([]int{2, 3, 1, 1, 2}))
}
