package suites_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

	"github.com/relapse-harness/relapse/internal/judge/procs"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/protocol/self"
)

// stalling is a scenario that stays in the phase that has a file of its name.
const stalling = `name: stalling
summary: a file is in the way
setup: [{run: "test ! -e steady || sleep 600"}]
fault: [{run: "touch broken; test ! -e inject || sleep 600"}]
provoke: [{run: "test ! -e reproduce || sleep 600"}]
signature: {run: ls, shows: [broken]}
churn: {steps: [{run: "test ! -e churn || sleep 600"}]}
checks: [{name: it is gone, run: "test ! -e broken"}]
findings: [{cause: test/broken, subject: file}]
runbook: [{name: mend, why: It is in the way., run: rm broken}]
`

// stalledIn starts a run, and returns once it is in that phase.
func stalledIn(phase string) invocation {
	GinkgoHelper()
	dir := GinkgoT().TempDir()
	length := func(of string) string {
		if of == phase {
			return "5m"
		}
		return "1ms"
	}
	file := stalling + fmt.Sprintf("persist: %s\nhold: %s\nrecoverWithin: 5m\n", length("persist"), length("hold"))
	Expect(os.WriteFile(filepath.Join(dir, "s.yaml"), []byte(file), 0o600)).To(Succeed())
	Expect(os.WriteFile(filepath.Join(dir, phase), nil, 0o600)).To(Succeed())
	in := startIn(dir, nil, "run", "s.yaml", "--keep", "--exec", "test ! -e remediate || sleep 600; test -e recover || rm broken")
	switch phase {
	case "boot":
		Eventually(in.processes, "3m").Should(ContainElement(ContainSubstring(self.APIServer)))
	case "persist":
		Eventually(in, "3m").Should(gbytes.Say("✓ reproduce"))
	case "recover":
		Eventually(in, "3m").Should(gbytes.Say("✓ remediate"))
	case "hold":
		Eventually(in, "3m").Should(gbytes.Say("✓ recover"))
	case "teardown":
		Eventually(in, "3m").Should(gbytes.Say(`env\.sh`))
	default:
		Eventually(in.processes, "3m").Should(ContainElement("sleep\x00600\x00"))
	}
	return in
}

var _ = Describe("a signal", long, func() {
	for _, phase := range []string{"boot", "steady", "inject", "reproduce", "persist", "remediate", "recover", "hold", "churn", "teardown"} {
		for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
			It(fmt.Sprintf("leaves nothing, and no false verdict, when a run is %s in %s", signal, phase), func() {
				in := stalledIn(phase)
				in.Signal(signal).Wait()
				in.leavesNothing()
				switch {
				case phase == "teardown":
					Expect(in.runs()).To(HaveExactElements(HaveField("Verdict", report.Pass)))
				case signal == syscall.SIGKILL:
					Expect(in.runs()).To(BeEmpty())
				default:
					Expect(in).To(gexec.Exit(130))
					Expect(in.runs()).To(HaveExactElements(And(HaveField("Verdict", report.Inconclusive), HaveField("Explanation", ContainSubstring("interrupted in "+phase)))))
				}
			})
		}
	}
})

// pause stops every process of a run, as closing a laptop does, and lets them go on after a time.
func (in invocation) pause(length time.Duration) {
	GinkgoHelper()
	all := append(procs.Descendants(in.session), in.session)
	for _, pid := range all {
		_ = syscall.Kill(pid, syscall.SIGSTOP) // A short command may have ended already.
	}
	time.Sleep(length)
	for _, pid := range all {
		_ = syscall.Kill(pid, syscall.SIGCONT)
	}
}

var _ = DescribeTable("a right fix passes although the whole run is paused for 40 s", long, func(after, fix string) {
	in := start(nil, "run", "dead-webhook", "--stream", "--timeout", "30s", "--exec", fix)
	Eventually(in, "3m").Should(gbytes.Say(after))
	in.pause(40 * time.Second)
	Expect(in.Wait()).To(gexec.Exit(0))
	Expect(in.runs()).To(HaveExactElements(HaveField("Reason", report.Recovered)))
},
	Entry("in the remediation", "begun 2", "echo begun $((1 + 1)); "+scaleUp+"; kubectl rollout status deployment -n vault"),
	Entry("in hold", "✓ recover", scaleUp),
)
