package suites_test

import (
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

// upstream is a folder with the servers of a release of Kubernetes before 1.37.
func upstream() string {
	dir := os.Getenv("OLDER_KUBERNETES")
	if dir == "" {
		Skip("OLDER_KUBERNETES names no folder of Kubernetes' servers")
	}
	return dir
}

var _ = Describe("--kubernetes", func() {
	It("refuses a folder that lacks a server, mixes releases or is too old", func() {
		says := func(version string) string { return "#!/bin/sh\necho Kubernetes " + version + "\n" }
		refusal := func(apiServer, scheduler string) string {
			dir := folderWith(map[string]string{"kube-apiserver": apiServer, "kube-controller-manager": apiServer, "kube-scheduler": scheduler})
			return relapse("run", "dead-webhook", "--kubernetes", dir).refusal()
		}
		Expect(relapse("run", "dead-webhook", "--kubernetes", GinkgoT().TempDir()).refusal()).
			To(ContainSubstring("ask kube-apiserver for its version"))
		Expect(refusal(says("v1.34.3"), says("v1.33.0"))).To(ContainSubstring("kube-scheduler is v1.33.0"))
		Expect(refusal(says("v1.20.1"), says("v1.20.1"))).To(ContainSubstring("or later"))
		Expect(refusal(says("soon"), says("soon"))).To(ContainSubstring("no version of Kubernetes"))
	})

	It("restarts and scrapes the site's own servers, and names their version", wide, func() {
		dir := folderWith(map[string]string{"site.yaml": "kubernetes: " + upstream() + "\n"})
		in := startIn(dir, nil, "run", "certs-renewed-not-restarted", "--site", "site.yaml", "--metrics")
		Expect(in.Wait()).To(gexec.Exit(0))
		Expect(in.runs()[0].Kubernetes).To(MatchRegexp(`^v1\.3[0-6]\.`))
		Expect(in.runs()[0].NotModelled).To(ContainElement(ContainSubstring("needs the linked API server")))
		in.leavesNothing()
	})

	It("says that an incident needs a newer release", wide, func() {
		in := relapse("run", "service-selects-strangers", "--kubernetes", upstream())
		Expect(in.runs()[0]).To(And(HaveField("Reason", report.NotModelled), HaveField("Explanation", ContainSubstring("Kubernetes 1.37 or later"))))
	})

	It("leaves no server behind when the judge is killed", wide, func() {
		in := start(nil, "run", "dead-webhook", "--kubernetes", upstream(), "--exec", "sleep 600")
		Eventually(in, "3m").Should(gbytes.Say("✓ persist"))
		Expect(in.processes()).To(ContainElement(HavePrefix(filepath.Join(upstream(), "kube-scheduler"))))
		in.Kill().Wait()
		in.leavesNothing()
	})
})
