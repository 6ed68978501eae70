package suites_test

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

// freePort is a loopback port that nothing listens on.
func freePort() string {
	GinkgoHelper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Expect(err).NotTo(HaveOccurred())
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

func ruleFile(rules string) string {
	GinkgoHelper()
	path := filepath.Join(GinkgoT().TempDir(), "rules.yaml")
	Expect(os.WriteFile(path, []byte("groups:\n- name: team\n  rules:\n"+rules), 0o600)).To(Succeed())
	return path
}

var _ = Describe("alerting rules", func() {
	shipped := func() string { return repository("deploy/alerts-incidents.yaml") }

	It("refuses a rule that does not parse, and an alert that no rule has", func() {
		broken := ruleFile("  - alert: Down\n    expr: sum(up\n")
		in := relapse("run", "dead-webhook", "--rules", broken)
		Expect(in.refusal()).To(ContainSubstring(broken + `:5: rule "Down": the expression does not parse`))
		Expect(filepath.Join(in.dir, "relapse-out")).NotTo(BeADirectory())
		Expect(relapse("run", "dead-webhook", "--rules", shipped(), "--expect-alert", "NodeNotRedy").refusal()).
			To(ContainSubstring(`the nearest is "NodeNotReady"`))
	})

	It("starts heal from an alert, and tells the receiver when it is over", wide, func() {
		if _, err := exec.LookPath("python3"); err != nil {
			Skip("the example needs python3")
		}
		port := freePort()
		in := relapse("run", "dead-webhook", "--rules", shipped(), "--expect-alert", "AdmissionWebhookFailing",
			"--alert-webhook", "http://127.0.0.1:"+port, "--daemon", "--start-early",
			"--exec", fmt.Sprintf("%q %s", repository("examples/alerts/receiver.py"), port))
		Expect(in).To(gexec.Exit(0))
		run := in.runs()[0]
		Expect(run.Reason).To(Equal(report.Recovered))
		var alert report.Alert
		Expect(run.Alerts).To(ContainElement(HaveField("Name", "AdmissionWebhookFailing"), &alert))
		Expect(alert.Delay.Production).To(BeNumerically(">=", 300))
		Expect(run.Actions[0].At).To(BeTemporally(">", alert.At))
		Expect(in.output()).To(MatchRegexp(`(?s)firing AdmissionWebhookFailing.*resolved AdmissionWebhookFailing`))
	})

	It("says why an expected alert did not fire", long, func() {
		rules := ruleFile("  - {alert: Rejections, expr: sum(apiserver_admission_webhook_rejection_count) > 1e6}\n" +
			"  - {alert: Disk, expr: node_filesystem_avail_bytes < 1}\n")
		in := relapse("run", "dead-webhook", "--rules", rules, "--expect-alert", "Rejections")
		Expect(in).To(gexec.Exit(1))
		run := in.runs()[0]
		Expect(run.Reason).To(Equal(report.NotAlerted))
		Expect(run.Explanation).To(MatchRegexp(`rejection_count\) was \d+, and has to be > 1e\+06`))
		Expect(run.NotModelled).To(ContainElement(ContainSubstring("rule Disk reads node_filesystem_avail_bytes")))
		Expect(run.Actions).To(BeEmpty())
	})

	It("cannot tell whether a rule on an age would fire", long, func() {
		rules := ruleFile("  - {alert: BackupStale, expr: time() - kube_cronjob_status_last_successful_time > 7200, for: 10m}\n")
		in := relapse("run", "cronjob-forbid-stuck", "--rules", rules, "--expect-alert", "BackupStale")
		Expect(in).To(gexec.Exit(3))
		Expect(in.runs()[0]).To(And(HaveField("Reason", report.NotModelled), HaveField("Explanation", ContainSubstring("is an age"))))

		in = relapse("coverage", "--rules", rules, "--strict", "cronjob-forbid-stuck")
		Expect(in).To(gexec.Exit(3))
		Expect(string(in.Out.Contents())).To(MatchRegexp(`cannot tell +cronjob-forbid-stuck/.*\n +BackupStale .*is an age`))
	})

	It("scrapes every component of a healthy platform, and fails an alert that fires there", long, sampled, func() {
		rules := ruleFile(`  - {alert: Up, expr: min by (job) (up) == 1, for: 5m}
  - {alert: OneLeader, expr: sum(etcd_server_is_leader) == 1 and count(count by (server_id) (etcd_server_id)) == 3}
`)
		in := relapse("run", "healthy", "--exec", "true", "--rules", rules, "--allow-alert", "OneLeader")
		Expect(in).To(gexec.Exit(1))
		run := in.runs()[0]
		Expect(run.Reason).To(Equal(report.FalseAlert))
		Expect(run.Explanation).NotTo(ContainSubstring("OneLeader"))
		Expect(run.Alerts).To(ContainElement(HaveField("Name", "OneLeader")))
		for _, job := range []string{
			"apiserver", "kube-controller-manager", "kube-scheduler", "etcd", "kubelet", "kube-dns", "vsphere-csi-controller", "kube-state-metrics",
		} {
			Expect(run.Alerts).To(ContainElement(HaveField("Labels", HaveKeyWithValue("job", job))))
		}
	})

	It("surveys the rules that relapse.yaml names, and leaves an earlier report alone", wide, func() {
		dir := folderWith(map[string]string{"relapse.yaml": "rules: [" + strconv.Quote(shipped()) + "]", "relapse-out/report.json": "earlier"})
		in := startIn(dir, nil, "coverage", "dead-webhook", "--json")
		Expect(in.Wait()).To(gexec.Exit(0))
		var results []struct{ Scenario, Status string }
		Expect(json.Unmarshal(in.Out.Contents(), &results)).To(Succeed())
		Expect(results).To(HaveExactElements(HaveField("Status", "pages")))
		Expect(in.read("relapse-out", "report.json")).To(Equal("earlier"))
	})

	type coverage struct{ Scenario, Variant, Status string }
	cover := func(selection ...string) (results []coverage) {
		GinkgoHelper()
		in := relapse(append([]string{"coverage", "--rules", shipped(), "--json"}, selection...)...)
		Expect(json.Unmarshal(in.Out.Contents(), &results)).To(Succeed())
		return results
	}

	It("ships rules that page for every incident but those that the manual names", long, func() {
		unpaged := BeElementOf("etcd-restore-rewind", "netpol-blocks-dns", "content-library-emptied", "duplicate-cluster-id")
		Expect(cover("--all")).To(HaveEach(Or(HaveField("Status", BeElementOf("pages", "quiet")), HaveField("Scenario", unpaged))))
	})

	It("ships rules that page for no healthy state", long, func() {
		Expect(cover("healthy", "--variants")).To(HaveEach(HaveField("Status", "quiet")))
	})
})
