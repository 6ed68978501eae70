package suites_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/judge/report"
)

// under runs a command with a site file that has only a distribution.
func under(d harness.Distribution, args ...string) invocation {
	GinkgoHelper()
	in := startIn(folderWith(map[string]string{"site.yaml": "distribution: " + string(d)}), nil, append(args, "--site", "site.yaml")...)
	Eventually(in, "20m").Should(gexec.Exit())
	return in
}

// onHosts are the general incidents whose steps or fixes differ between the distributions.
var onHosts = []string{
	"etcd-tls", "etcd-cert-expired", "etcd-data-lost", "etcd-live-objects", "etcd-nospace", "etcd-restore-rewind", "etcd-stale-member",
	"dead-webhook", "webhook-starves-leases", "kubelet-csr-pending", "certs-renewed-not-restarted",
}

var _ = Describe("a site's distribution", func() {
	It("is shown by describe, with the fixes that exist there", func() {
		Expect(string(under(harness.Kubeadm, "describe", "etcd-tls").Out.Contents())).To(And(
			ContainSubstring("It runs as kubeadm"), ContainSubstring("control-plane-2"), ContainSubstring("stop-the-containers"),
			Not(ContainSubstring("master/0")), Not(ContainSubstring("as-published"))))
		Expect(string(under(harness.Kubeadm, "describe", "kube-dns-overlay").Out.Contents())).To(ContainSubstring("It belongs to TKGI with NSX"))
	})

	It("decides which hosts a site can rename", func() {
		dir := folderWith(map[string]string{"site.yaml": "{distribution: kubeadm, names: {master/0: ours}}"})
		Expect(startIn(dir, nil, "run", "etcd-tls", "--site", "site.yaml").refusal()).To(ContainSubstring(`unknown name "master/0"`))
	})

	It("leaves a vendor's incident as it is, and says so", wide, func() {
		in := under(harness.Kubeadm, "run", "kube-dns-overlay")
		Expect(in).To(gexec.Exit(0))
		Expect(in.runs()[0]).To(HaveField("Distribution", harness.TKGI))
		Expect(string(in.Out.Contents())).To(ContainSubstring("belongs to TKGI with NSX, so it was left as it is"))
	})

	It("has a lost quorum and a wiped member judged on kubeadm's nodes", wide, func() {
		in := under(harness.Kubeadm, "verify", "etcd-tls", "--only", "stop-both-sick")
		Expect(in).To(gexec.Exit(0))
		Expect(in.runs()[0].Explanation).To(ContainSubstring("control-plane and control-plane-2 were stopped at the same time"))
		Expect(under(harness.Kubeadm, "verify", "etcd-tls", "--only", "wipe-the-data")).To(gexec.Exit(0))
	})

	It("has heal finish the plans that only it has, although heal is killed after every step", long, func() {
		killing := repository("suites/testdata/kill-every-step.sh")
		Expect(under(harness.Kubeadm, "run", "etcd-tls", "--timeout", "3m", "--exec", killing)).To(gexec.Exit(0))
		Expect(under(harness.TKGI, "run", "certs-renewed-not-restarted", "--timeout", "3m", "--exec", killing)).To(gexec.Exit(0))
	})

	DescribeTable("gives each general incident a shape that the pipeline handles", long, func(d harness.Distribution) {
		in := under(d, append([]string{"run", "healthy", "compound", "--seed", "1", "--parallel", parallel, "--timeout", "2m"}, onHosts...)...)
		Expect(in).To(gexec.Exit(0))
		for _, run := range in.runs() {
			Expect(run.Distribution).To(Equal(d), run.Name())
			Expect(run.Score).To(And(HaveField("Missed", BeEmpty()), HaveField("False", BeEmpty())), run.Name())
		}
	}, Entry("kubeadm", harness.Kubeadm), Entry("tkgi", harness.TKGI))
})

var _ = Describe("a page", wide, func() {
	DescribeTable("has what users see, and not the line that names the cause", func(scenario, seen, cause string) {
		in := relapse("run", scenario, "--exec", `cat "$RELAPSE_PAGE"; exit 1`)
		Expect(in.runs()[0]).To(And(
			HaveField("Reason", report.RemediationError), HaveField("Symptom", ContainSubstring(cause)),
			HaveField("Output", And(ContainSubstring(seen), Not(ContainSubstring(cause))))))
	},
		Entry("of DNS", "dns-rbac", "Could not resolve host", "is forbidden"),
		Entry("of a webhook", "webhook-ca-expired", "failed calling webhook", "CA certificate has expired"))
})
