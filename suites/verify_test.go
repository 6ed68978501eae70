package suites_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/judge/script"
	"github.com/relapse-harness/relapse/scenarios"
)

// barePath is that of a fresh machine, so the runbooks get the kubectl, etcdctl and govc that are linked in.
func barePath() string {
	GinkgoHelper()
	dir := GinkgoT().TempDir()
	for _, name := range []string{"sh", "awk", "cat", "dirname", "grep", "head", "sed", "sleep", "tr"} {
		path, err := exec.LookPath(name)
		Expect(err).NotTo(HaveOccurred())
		Expect(os.Symlink(path, filepath.Join(dir, name))).To(Succeed())
	}
	return "PATH=" + dir
}

var _ = Describe("the judge", func() {
	// Every twelfth trial. All of them are make test-judge.
	It("fails the wrong fixes and passes the right ones", func() {
		in := start([]string{barePath()}, "verify", "--all", "--shard", "1/12", "--parallel", parallel, "--timeout", "4m")
		in.Wait("45m")
		for _, run := range in.runs() {
			Expect(run.Reason).To(Equal(run.Trial.Expected), run.Title()+": "+run.Explanation)
		}
		Expect(in).To(gexec.Exit(0))
		Expect(in.runs()).To(ContainElements(HaveField("Verdict", report.Fail), HaveField("Verdict", report.Pass)))
	})

	It("catches a runbook that leaves out a step", long, func() {
		in := relapse("verify", "etcd-tls", "--mutate")
		Expect(in).To(gexec.Exit(0))
		Expect(string(in.Out.Contents())).To(And(ContainSubstring("passes without confirm: it only looks"), ContainSubstring("caught 3 of 4 omissions")))
	})

	It("has each omission that it lets pass explained on the scenario's page", func() {
		for _, s := range scenarios.All() {
			page, err := os.ReadFile("../docs/scenarios/" + s.Name + ".md")
			if s.Source != "" && err != nil {
				page, _ = os.ReadFile("../docs/scenarios/more.md")
			} else if err != nil {
				page, _ = os.ReadFile("../docs/scenarios/controls.md")
			}
			scripts, err := script.Read(s)
			Expect(scripts.Steps, err).NotTo(BeEmpty())
			for _, step := range scripts.Steps {
				Expect(step.Optional == "" || strings.Contains(string(page), "`"+step.Name+"`")).To(BeTrue(), s.Name+": "+step.Name)
			}
		}
	})
})
