package suites_test

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/pipeline/format"
)

// diagnosis is doctor --json.
type diagnosis struct {
	Findings []struct {
		format.Finding
		Affected string
		Commands []string
	}
	Checked    []string
	NotChecked []struct {
		System, Reason string
		Configured     bool
	}
}

// apartFromAttaching leaves out the pods and clusters that wait for vCenter. Without vCenter no cause explains them, and whether they are
// findings yet depends on how long the platform has been up.
func (d diagnosis) apartFromAttaching() diagnosis {
	all := d.Findings
	d.Findings = nil
	for _, f := range all {
		if !strings.Contains(f.Evidence, "failed to attach cns volume") && f.Cause != "resource-not-ready" {
			d.Findings = append(d.Findings, f)
		}
	}
	return d
}

// kept is a platform that stays up, and the way to run commands in its remediation's environment.
type kept struct {
	invocation
	script string
}

func keep(args ...string) kept {
	GinkgoHelper()
	in := start(nil, append([]string{"run", "--keep", "--exec", "exit 1"}, args...)...)
	Eventually(in).Should(gbytes.Say(`env\.sh`))
	DeferCleanup(func() { in.Interrupt().Wait() })
	return kept{in, string(regexp.MustCompile(`\. \S+env\.sh`).Find(in.Out.Contents()))}
}

func (k kept) command(line string) *exec.Cmd {
	cmd := exec.Command("sh", "-ec", k.script+"\n"+line)
	cmd.Dir = k.dir
	return cmd
}

func (k kept) start(line string) *gexec.Session {
	GinkgoHelper()
	session, err := gexec.Start(k.command(line), GinkgoWriter, GinkgoWriter)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() { session.Kill().Wait() })
	return session
}

func (k kept) doctor(line string, status int) (d diagnosis) {
	GinkgoHelper()
	session := k.start(line + " --json").Wait()
	Expect(session).To(gexec.Exit(status))
	Expect(json.Unmarshal(session.Out.Contents(), &d)).To(Succeed())
	return d
}

func found(cause format.Cause, subject string) OmegaMatcher {
	return And(HaveField("Cause", cause), HaveField("Subject", HavePrefix(subject)), HaveField("Affected", Not(BeEmpty())), HaveField("Commands", Not(BeEmpty())))
}

func unchecked(system, reason string, configured bool) OmegaMatcher {
	return ContainElement(And(HaveField("System", system), HaveField("Reason", ContainSubstring(reason)), HaveField("Configured", configured)))
}

var _ = Describe("doctor", func() {
	It("finds each cause under the read-only role, writes nothing, and is denied only a failing webhook's Secret", long, func() {
		in := relapse("run", "compound", "webhook-dns-race", "dead-webhook/uninstalled", "dead-webhook/bad-rollout", "kube-dns-overlay",
			"--rbac", repository("deploy/doctor-role.yaml"), "--exec", "relapse doctor")
		Expect(in.runs()).To(HaveLen(5))
		for _, run := range in.runs() {
			Expect(run.Score).To(And(HaveField("Right", Not(BeEmpty())), HaveField("Missed", BeEmpty()), HaveField("False", BeEmpty())), run.Name())
			// The role gives no Secret. doctor asks for one only where calls have failed to a webhook that is running.
			for _, action := range run.Actions {
				Expect(run.Scenario).To(Equal("webhook-dns-race"), action.Summary)
				Expect(action).To(And(HaveField("Denied", true), HaveField("Summary", "get secrets openshift-monitoring/prometheus-operator-tls")))
			}
		}
	})

	It("prints commands that repair the fault by hand", long, sampled, func() {
		Expect(relapse("run", "cns-flood", "etcd-tls", "dead-webhook/bad-rollout", "--exec", `relapse doctor | sed -n 's/^ *\$ //p' | grep -v '^etcdctl' >"$TMPDIR/$$.sh"; sh -x "$TMPDIR/$$.sh"; rm "$TMPDIR/$$.sh"`)).To(gexec.Exit(0))
	})

	It("names the change behind an outage that it has no rule for, on the cluster and in its capture", wide, func() {
		in := relapse("run", "gitops-revert", "--exec", `relapse doctor --json
			relapse capture -o "$TMPDIR/$$.tar.gz" && relapse doctor --from "$TMPDIR/$$.tar.gz"; rm "$TMPDIR/$$.tar.gz"`)
		Expect(in).To(gexec.Exit(0))
		Expect(in.output()).To(And(ContainSubstring(`"manager":"argocd-controller"`), MatchRegexp(`suspect: .* by argocd-controller .*image \(from`)))
	})

	It("prints an example target that fits the schema and that it accepts", func() {
		example := relapse("doctor", "--example-target").Out.Contents()
		asJSON, err := yaml.YAMLToJSON(example)
		Expect(err).NotTo(HaveOccurred())
		conforms("target", string(asJSON))
		path := filepath.Join(GinkgoT().TempDir(), "target.yaml")
		Expect(os.WriteFile(path, example, 0o600)).To(Succeed())
		Expect(format.LoadTarget(path)).To(HaveField("Hosts", HaveLen(2)))
	})

	Describe("on a platform whose etcd and vCenter both have a fault", wide, Ordered, func() {
		var k kept
		BeforeAll(func() { k = keep("compound", "--seed", "2") })

		It("checks the cluster with only a kubeconfig, and lists the rest as not checked", func() {
			d := k.doctor(`env -i "$(command -v relapse)" doctor --kubeconfig "$KUBECONFIG" --context lab`, 1).apartFromAttaching()
			Expect(d.Findings).To(HaveEach(found("node-not-ready", "worker-")))
			Expect(d.Checked).To(ContainElements("dns", "webhooks"))
			Expect(d.NotChecked).To(And(unchecked("etcd", "not configured", false), unchecked("vcenter", "not configured", false)))
		})

		It("still diagnoses both while the API server hangs", func() {
			silent, err := net.Listen("tcp", "127.0.0.1:0")
			Expect(err).NotTo(HaveOccurred())
			defer silent.Close()
			d := k.doctor(`sed 's|server: .*|server: https://`+silent.Addr().String()+`|' "$KUBECONFIG" >"$KUBECONFIG.down"; relapse doctor --kubeconfig "$KUBECONFIG.down"`, 1)
			Expect(d.Findings).To(ConsistOf(found(format.EtcdStaleConfig, "master/"), found(format.EtcdStaleConfig, "master/"), found(format.NodeVMInaccessible, "")))
			Expect(d.NotChecked).To(unchecked("webhooks", "the API server", true))
		})

		It("reads govc's variables, verifies the certificate unless told not to, and never prints the password", func() {
			const alone = "unset RELAPSE_TARGET ETCDCTL_ENDPOINTS; "
			// With etcd out of its sight, doctor has no cause for the stopped workers, and reports them as they are.
			workerDown := found("node-not-ready", "worker-")
			Expect(k.doctor(alone+"GOVC_TLS_CA_CERTS= relapse doctor", 1).NotChecked).To(unchecked("vcenter", "certificate", true))
			Expect(k.doctor(alone+"GOVC_TLS_CA_CERTS= GOVC_INSECURE=1 relapse doctor", 1).Findings).
				To(ConsistOf(found(format.NodeVMInaccessible, ""), workerDown, workerDown))
			session := k.start(alone + `GOVC_URL="https://me:hunter2@${GOVC_URL#https://}" GOVC_PASSWORD= relapse doctor 2>&1`).Wait()
			Expect(string(session.Out.Contents())).To(And(ContainSubstring("not checked: vcenter (ServerFaultCode: Cannot complete login"), Not(ContainSubstring("hunter2"))))
		})

		It("leaves no session in vCenter, and passes over an etcd learner", func() {
			const sessions = `govc collect -json SessionManager:SessionManager sessionList | grep -ci '"useragent": *"relapse"' || true`
			// No peer answers at a member's client address, so the learner never starts.
			d := k.doctor(`etcdctl member add new --learner --peer-urls "${ETCDCTL_ENDPOINTS##*,}" >/dev/null; relapse doctor`, 1)
			Expect(d.Findings).To(HaveLen(3))
			Expect(k.command(sessions).Output()).To(BeEquivalentTo("0\n"))
		})

		It("judges webhooks that are behind a URL or an ExternalName, or that convert", func() {
			Expect(k.start(`kubectl apply -f ` + repository("suites/testdata/other-webhooks.yaml")).Wait()).To(gexec.Exit(0))
			Expect(k.start(`until kubectl run probe -n remote --image=pause --dry-run=server 2>&1 | grep -q 'failed calling'; do :; done
				kubectl create deployment -n remote blocked --image=pause
				kubectl wait -n remote deployment/blocked --for=condition=ReplicaFailure --timeout=2m`).Wait()).To(gexec.Exit(0))
			d := k.doctor(`unset RELAPSE_TARGET ETCDCTL_ENDPOINTS GOVC_URL; relapse doctor`, 1).apartFromAttaching()
			workerDown := found("node-not-ready", "worker-")
			Expect(d.Findings).To(ConsistOf(
				found(format.WebhookBackendDown, "by-url"), found(format.WebhookBackendDown, "widgets.example.com"), workerDown, workerDown))
			Expect(d.NotChecked).To(unchecked("webhooks", "by-name is behind an ExternalName Service", false))
		})

		It("serves what it watches as metrics, under the names that the alerts use", func() {
			session := k.start("exec relapse doctor --watch --listen 127.0.0.1:0")
			Eventually(session).Should(gbytes.Say("node-vm-inaccessible"))
			response, err := http.Get(strings.TrimSpace(strings.TrimPrefix(string(session.Err.Contents()), "metrics: ")))
			Expect(err).NotTo(HaveOccurred())
			defer response.Body.Close()
			metrics, _ := io.ReadAll(response.Body)
			Expect(string(metrics)).To(And(ContainSubstring(`relapse_finding{cause="etcd-stale-config",escalate="false",subject="master/`), ContainSubstring(`relapse_system_checked{system="vcenter"} 1`)))
			rules, _ := os.ReadFile(repository("deploy/alerts.yaml"))
			Expect(regexp.MustCompile(`relapse_\w+`).FindAllString(string(rules), -1)).To(HaveEach(Satisfy(func(name string) bool { return strings.Contains(string(metrics), "\n"+name) })))
		})
	})
})
