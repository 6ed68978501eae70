package suites_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"github.com/relapse-harness/relapse/internal/report"
	"github.com/relapse-harness/relapse/internal/self"
)

// processes finds what an invocation started, by the temporary folder in its environment, and maps each id to its command line.
func (in invocation) processes() map[int]string {
	found := map[int]string{}
	paths, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, path := range paths {
		if env, _ := os.ReadFile(path); strings.Contains(string(env), "TMPDIR="+in.tmp) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			command, _ := os.ReadFile(filepath.Join(filepath.Dir(path), "cmdline"))
			found[pid] = string(command)
		}
	}
	return found
}

func (in invocation) leavesNothing() {
	GinkgoHelper()
	Eventually(in.processes, "1m").Should(BeEmpty())
	Expect(os.ReadDir(in.tmp)).To(BeEmpty())
}

// stubborn ignores polite signals and leaves a child behind.
const stubborn = `trap '' INT TERM HUP; sleep 600 & touch started; sleep 600`

func hanging() invocation {
	GinkgoHelper()
	in := start(nil, "run", "dead-webhook", "--exec", stubborn)
	Eventually(filepath.Join(in.dir, "started"), "3m").Should(BeAnExistingFile())
	return in
}

var _ = Describe("a run", func() {
	It("ends a remediation that hangs and floods, with all its processes", func() {
		in := relapse("run", "dead-webhook", "--timeout", "2s", "--exec", "yes & "+stubborn)
		Expect(in).To(gexec.Exit(1))
		Expect(in.runs()[0].Reason).To(Equal(report.Timeout))
		Expect(len(in.output())).To(BeNumerically("<", 2<<20))
		in.leavesNothing()
	})

	It("writes its report on Ctrl-C", func() {
		in := hanging()
		Expect(in.Interrupt().Wait()).To(gexec.Exit(130))
		Expect(in.runs()[0]).To(And(HaveField("Verdict", report.Inconclusive), HaveField("Symptom", ContainSubstring("no endpoints available"))))
		in.leavesNothing()
	})

	It("leaves nothing after Ctrl-C while it boots", func() {
		in := start(nil, "run", "cns-flood")
		Eventually(in.processes, "1m").Should(ContainElement(ContainSubstring(self.APIServer)))
		Expect(in.Interrupt().Wait()).To(gexec.Exit(130))
		Expect(in.runs()).To(HaveLen(1))
		in.leavesNothing()
	})

	It("leaves nothing after kill -9", func() {
		in := hanging()
		in.Kill().Wait()
		in.leavesNothing()
	})

	It("is inconclusive when the API server dies", func() {
		in := hanging()
		for pid, command := range in.processes() {
			if strings.Contains(command, self.APIServer) {
				Expect(syscall.Kill(pid, syscall.SIGKILL)).To(Succeed())
			}
		}
		Expect(in.Wait()).To(gexec.Exit(3))
		Expect(in.runs()[0]).To(And(HaveField("Reason", report.HarnessError), HaveField("Explanation", ContainSubstring("kube-apiserver ended"))))
		in.leavesNothing()
	})
})
