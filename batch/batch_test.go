package batch

import (
	"io"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/judge/report"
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
	got := []int{
		fit(false, 2, 24*gib, 128), fit(false, 16, 3*gib, 128), fit(false, 4, gib/2, 0),
		fit(true, 2, 24*gib, 128), fit(true, 16, 8*gib, 0), fit(true, 32, 64*gib, 128), fit(true, 32, 64*gib, 8192),
	}
	NewWithT(t).Expect(got).To(Equal([]int{3, 3, 1, 1, 2, 2, 16}))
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

// BenchmarkWritingAsRunsEnd gives the time that a batch's reports take for each run, when a run ends every 10 ms.
// The cost is linear if that does not grow with the runs.
func BenchmarkWritingAsRunsEnd(b *testing.B) {
	released, err := report.Load("../internal/judge/report/testdata/released.json")
	NewWithT(b).Expect(err).NotTo(HaveOccurred())
	for _, runs := range []int{250, 500, 2000} {
		b.Run(strconv.Itoa(runs), func(b *testing.B) {
			var writing time.Duration
			for b.Loop() {
				batch := &Batch{Settings: Settings{Out: b.TempDir()}, jobs: make([]Job, runs)}
				for range runs {
					time.Sleep(10 * time.Millisecond)
					batch.runs = append(batch.runs, released.Runs[:1])
					began := time.Now()
					NewWithT(b).Expect(batch.writeIfDue()).To(Succeed())
					writing += time.Since(began)
				}
				began := time.Now()
				NewWithT(b).Expect(batch.flush()).To(Succeed())
				writing += time.Since(began)
			}
			b.ReportMetric(writing.Seconds()*1000/float64(b.N*runs), "ms/run")
		})
	}
}
