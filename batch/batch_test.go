package batch

import (
	"io"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/harness"
)

func TestShardsCoverEveryJobOnceAndKeepRepeatsTogether(t *testing.T) {
	g := NewWithT(t)
	var jobs []Job
	for _, variant := range []string{"a", "a", "b", "b", "c", "c"} {
		jobs = append(jobs, Job{Options: harness.Options{Variant: variant, Files: &harness.Files{}}})
	}
	first, one := Shard{1, 2}.take(jobs, Job.Name)
	second, two := Shard{2, 2}.take(jobs, Job.Name)
	var numbers []int
	for _, j := range append(first, second...) {
		numbers = append(numbers, j.number)
	}
	g.Expect(numbers).To(Equal([]int{1, 2, 5, 6, 3, 4}))
	_, other := Shard{2, 2}.take(jobs[1:], Job.Name)
	g.Expect(two.Plan).To(And(Equal(one.Plan), Not(Equal(other.Plan))))
}

func TestParallelFitsCoresAndMemory(t *testing.T) {
	const gib = 1 << 30
	got := []int{fit(false, 2, 24*gib), fit(false, 16, 3*gib), fit(false, 4, gib/2), fit(true, 2, 24*gib), fit(true, 16, 8*gib)}
	NewWithT(t).Expect(got).To(Equal([]int{2, 3, 1, 1, 2}))
}

func TestCommandsThatShareAFolderWriteApart(t *testing.T) {
	g, out := NewWithT(t), t.TempDir()
	claim := func() *Batch {
		b := &Batch{Settings: Settings{Out: out}, Stderr: io.Discard}
		g.Expect(b.claimOut()).To(Succeed())
		t.Cleanup(func() { b.outLock.Close() })
		return b
	}
	first, second := claim(), claim()
	g.Expect([]string{first.Out, second.Out}).To(Equal([]string{out, filepath.Join(out, "2")}))
	g.Expect(second.outLock.Close()).To(Succeed())
	g.Expect(claim().Out).To(Equal(filepath.Join(out, "3")))
	g.Expect(first.outLock.Close()).To(Succeed())
	g.Expect(claim().Out).To(Equal(out))
}
