package suites_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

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
	for _, phase := range []string{"boot", "steady", "inject", "reproduce", "persist", "remediate", "recover", "hold", "teardown"} {
		for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
			It(fmt.Sprintf("leaves nothing, and no false verdict, when a run is %s in %s", signal, phase), func() {
				in := stalledIn(phase)
				in.Signal(signal).Wait()
				in.leavesNothing()
				switch {
				case phase == "teardown":
					Expect(in.runs()).To(HaveExactElements(HaveField("Verdict", report.Pass)))
				case signal == syscall.SIGKILL:
					Expect(filepath.Join(in.dir, "relapse-out", "report.json")).NotTo(BeAnExistingFile())
				default:
					Expect(in).To(gexec.Exit(130))
					Expect(in.runs()).To(HaveExactElements(And(HaveField("Verdict", report.Inconclusive), HaveField("Explanation", ContainSubstring("interrupted in "+phase)))))
				}
			})
		}
	}
})
