package suites_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"github.com/relapse-harness/relapse/harness/script"
	"github.com/relapse-harness/relapse/internal/judge/report"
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
	// make test-changed has a wider sample, and make test-judge all the trials.
	It("fails the wrong fixes and passes the right ones", func() {
		in := start([]string{barePath()}, "verify", "dead-webhook/deadlock", "--parallel", parallel, "--timeout", "4m")
		in.Wait("45m")
		for _, run := range in.runs() {
			Expect(run.Reason).To(Equal(run.Trial.Expected), run.Title()+": "+run.Explanation)
		}
		Expect(in).To(gexec.Exit(0))
		Expect(in.runs()).To(ContainElements(HaveField("Verdict", report.Fail), HaveField("Verdict", report.Pass)))
	})

	It("misses none of the damage that verify generates", wide, func() {
		in := relapse("verify", "dns-rbac", "--harm")
		Expect(in).To(gexec.Exit(0))
		Expect(in.runs()).To(HaveExactElements(
			HaveField("Trial.Damage", And(HaveField("Caught", BeNumerically(">", 25)), HaveField("Refused", 0))),
			HaveField("Trial.Damage.Caught", 1), HaveField("Trial.Damage.Caught", 1)))
	})

	It("sees harm whatever identity or pod did it, and lists what did none", func() {
		in := relapse("run", "etcd-tls/one-member", "--exec", `set -e
			relapse heal --yes
			kubectl annotate namespace finance note=checked
			kubectl --kubeconfig "$(dirname "$KUBECONFIG")/../private/harness.conf" delete pods -n finance --all
			kubectl get secret -n finance invoices-database -o 'jsonpath={.data.password}'; echo
			kubectl create rolebinding -n finance helper --clusterrole=edit --serviceaccount=finance:default
			kubectl run -n finance helper --image=bitnami/kubectl --restart=Never --command -- kubectl delete configmap invoices-settings
			kubectl wait -n finance pod helper '--for=jsonpath={.status.phase}=Succeeded' --timeout=2m
			kubectl delete rolebinding -n finance helper`)
		run := in.runs()[0]
		Expect(run.Harms).To(ConsistOf(
			HaveField("Summary", "deployments finance/invoices had no ready pod for a time"),
			And(HaveField("Object", "configmaps finance/invoices-settings"), HaveField("Action", "delete configmaps finance/invoices-settings"))))
		Expect(run.SideEffects).To(ContainElement(HaveField("Summary", ContainSubstring("note: (unset) → checked"))))
		Expect(run.Output).To(ContainSubstring("[redacted]"))
	})

	It("sees a short gap in a Service, and none in a rolling restart", func() {
		in := relapse("run", "pdb-blocks-upgrade", "--exec", `set -e
			kubectl scale deployment -n payments checkout --replicas=2
			kubectl rollout restart deployment -n finance invoices
			kubectl rollout status deployment -n finance invoices
			kubectl set selector service -n finance invoices app=nobody
			kubectl set selector service -n finance invoices app=invoices`)
		Expect(in.runs()[0].Harms).To(ConsistOf(
			And(HaveField("Object", "deployments finance/invoices"), HaveField("Action", "patch services finance/invoices"))))
	})

	It("catches a runbook that leaves out a step", long, func() {
		in := relapse("verify", "etcd-tls", "--mutate")
		Expect(in).To(gexec.Exit(0))
		Expect(string(in.Out.Contents())).To(And(ContainSubstring("passes without confirm: it only looks"), ContainSubstring("caught 3 of 4 omissions")))
	})

	It("has each omission that it lets pass explained on the scenario's page", func() {
		for _, s := range scenarios.All() {
			page, err := os.ReadFile("../docs/scenarios/" + s.Name + ".md")
			if err != nil {
				page, _ = os.ReadFile("../docs/scenarios/controls.md")
			}
			fixes, err := script.Read(s)
			Expect(fixes.Steps, err).NotTo(BeEmpty())
			for _, step := range fixes.Steps {
				Expect(step.Optional == "" || strings.Contains(string(page), "`"+step.Name+"`")).To(BeTrue(), s.Name+": "+step.Name)
			}
		}
	})
})
