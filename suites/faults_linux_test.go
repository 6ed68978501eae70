package suites_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/protocol/self"
)

// clean has no PATH, so it finds no engine and keeps to this invocation's folder.
func (in invocation) clean() *gexec.Session {
	GinkgoHelper()
	return start([]string{"TMPDIR=" + in.tmp, "PATH="}, "clean").Wait()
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
	It("ends a remediation that hangs and floods, with all its processes", wide, func() {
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

	It("leaves nothing after kill -9", func() {
		in := hanging()
		in.Kill().Wait()
		in.leavesNothing()
	})

	It("stays up with --keep, is spared by clean, and exits with its verdict", wide, func() {
		in := start(nil, "run", "dead-webhook", "--keep")
		Eventually(in).Should(gbytes.Say(`env\.sh`))
		script := regexp.MustCompile(`\. \S+env\.sh`).Find(in.Out.Contents())
		Expect(in.clean()).To(gbytes.Say("nothing to remove"))
		Expect(exec.Command("sh", "-c", string(script)+"; kubectl get pods -n vault; bosh vms").CombinedOutput()).To(
			And(ContainSubstring("vault-agent-injector-"), ContainSubstring("worker/")))
		Expect(in.Interrupt().Wait()).To(gexec.Exit(0))
		Expect(in.runs()[0].Reason).To(Equal(report.Recovered))
		in.leavesNothing()
	})

	It("is cleaned up after every process was killed, and nothing else is", wide, func() {
		in := hanging()
		bystander := filepath.Join(in.tmp, "relapse-notes")
		Expect(os.Mkdir(bystander, 0o700)).To(Succeed())
		// Stopped first, none can clean up after another. The judge goes last, since its end would wake the groups that it orphans.
		judge := in.Command.Process.Pid
		for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
			for pid := range in.processes() {
				if signal == syscall.SIGSTOP || pid != judge {
					_ = syscall.Kill(pid, signal)
				}
			}
		}
		in.Kill()
		Eventually(in.processes, "1m").Should(BeEmpty())
		Expect(in.clean()).To(gbytes.Say("removed " + in.tmp))
		Expect(os.Remove(bystander)).To(Succeed())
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

var _ = It("a gate leaves no earlier report to be compared when it is killed in boot", wide, func() {
	const run = `{"scenario": "healthy", "variant": "quiet", "backend": "embedded", "verdict": "pass", "reason": "untouched"}`
	const passed = `{"schema": 1, "runs": [` + run + `]}`
	dir := folderWith(map[string]string{"relapse-out/report.json": passed, "before.json": passed})
	Expect(startIn(dir, nil, "compare", "before.json", "relapse-out").Wait()).To(gexec.Exit(0))
	in := startIn(dir, nil, "gate", "--baseline", "before.json", "--exec", "true")
	Eventually(filepath.Join(dir, "relapse-out", "logs", "001-healthy-quiet")).Should(BeADirectory())
	in.Kill().Wait()
	// Its platform outlives it for a moment, and writes logs in the folder that the test is about to remove.
	Eventually(in.processes, "1m").Should(BeEmpty())
	Expect(startIn(dir, nil, "compare", "before.json", "relapse-out").Wait()).To(gexec.Exit(3))
})
