//go:build soak

package suites_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

var (
	firstSeed = flag.Int("first-seed", 1, "the soak's first seed")
	seeds     = flag.Int("seeds", 40, "how many seeds the soak runs, the second half of them under load")
)

// keepCoresBusy lasts to the end of the spec.
func keepCoresBusy() {
	GinkgoHelper()
	for range runtime.NumCPU() {
		spin := exec.Command("sh", "-c", `while kill -0 $PPID; do :; done`)
		Expect(spin.Start()).To(Succeed())
		DeferCleanup(func() { _, _ = spin.Process.Kill(), spin.Wait() })
	}
}

// A port or a container needs a process to hold it, so leavesNothing covers those too.
var _ = DescribeTable("the five pass on every seed, and leave nothing", Label("soak"), func(half int) {
	if half == 1 {
		keepCoresBusy()
	}
	verdicts, began := map[report.Verdict]int{}, time.Now()
	var missed []string
	for i := range *seeds / 2 {
		seed := strconv.Itoa(*firstSeed + half**seeds/2 + i)
		in := startIn(keptFolder(seed), nil, append([]string{"run", "--seed", seed}, five...)...)
		in.Wait()
		in.leavesNothing()
		Expect(in.runs()).To(HaveLen(len(five)))
		for _, run := range in.runs() {
			if verdicts[run.Verdict]++; run.Verdict != report.Pass || len(run.Score.Missed)+len(run.Score.False) > 0 {
				missed = append(missed, fmt.Sprintf("%s: %s %+v; see %s", run.Replay, run.Explanation, run.Score, in.dir))
				fmt.Println(missed[len(missed)-1])
			}
		}
	}
	fmt.Printf("\n%s: %d pass, %d fail and %d inconclusive, in %s\n", CurrentSpecReport().LeafNodeText,
		verdicts[report.Pass], verdicts[report.Fail], verdicts[report.Inconclusive], time.Since(began).Round(time.Second))
	Expect(missed).To(BeEmpty())
}, Entry("alone", 0), Entry("with every core busy", 1))

// keptFolder outlives the spec, so that a miss can be looked into.
func keptFolder(seed string) string {
	GinkgoHelper()
	dir := repository("relapse-out/soak/" + seed)
	Expect(os.MkdirAll(dir, 0o755)).To(Succeed())
	return dir
}
